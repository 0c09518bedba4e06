//! Loads and runs Ansible playbooks.

mod actions;
mod connection;
pub mod event;
mod forks;
pub mod hook;
mod load;
mod model;
pub mod modules;
mod run;
mod selection;
pub mod values;

pub use connection::{TaskConnection, TaskError};
pub use load::{Loader, check};
pub use model::Playbook;
pub use run::{PlayListing, Request, RunStatus, Runner};
pub use selection::Tags;
