//! Modules that are not ours: those of a project's `library/`, and of an installed Ansible and its collections.

mod installation;
mod payload;
mod protocol;
mod reply;

pub use installation::{Installation, action_group, redirections};
pub use payload::Helpers;
pub use protocol::External;
pub use reply::is_reserved_fact;
