//! Modules that are not ours: those of a project's `library/`, and of an installed Ansible and its collections.

mod installation;
mod library;
mod payload;
mod protocol;
mod reply;

pub use library::Library;
pub use protocol::External;
pub use reply::is_reserved_fact;
