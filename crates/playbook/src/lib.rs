//! Loads and runs Ansible playbooks. The [`Loader`] reads a [`Playbook`], [`check()`] finds its faults before any host is
//! touched, and the [`Runner`] runs it. The runner prints nothing, and sends its events to an [`event::Callback`]. It
//! knows nothing of etcd either: a [`hook::TaskHook`] stands between each task and its module.
//!
//! This crate is internal to quorate, and has no stable API.

mod actions;
mod connection;
pub mod event;
mod forks;
pub mod hook;
mod load;
mod model;
mod run;
mod selection;

pub use connection::{TaskConnection, TaskError};
pub use load::{Job, Loader, check};
pub use model::Playbook;
pub use run::{PlayListing, Request, RunStatus, Runner};
pub use selection::Tags;
