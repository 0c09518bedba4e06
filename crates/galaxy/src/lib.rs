//! Installs roles and collections where Ansible and quorate look for them. [`Requirements`] says what is wanted, from a
//! file or from the command line. An [`Installer`] fetches each from git, an archive, a folder or a Galaxy [`Server`],
//! and reports [`Event`]s. Nothing is put in place before it has been fetched whole.
//!
//! This crate is internal to quorate, and has no stable API.

mod collections;
mod fetch;
mod installer;
mod requirements;
mod roles;
mod server;
mod tree;
mod versions;

pub use installer::{Event, Installer, Replace};
pub use requirements::Requirements;
pub use server::Server;
