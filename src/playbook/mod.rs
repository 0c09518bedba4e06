//! Loads and runs Ansible playbooks.

mod connection;
pub mod event;
mod load;
mod model;
pub mod modules;
mod run;
mod selection;
pub mod values;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use load::{Loader, check};
pub use model::Playbook;
pub use run::{PlayListing, Request, RunStatus, Runner};
pub use selection::Tags;

/// A panic elsewhere is reported on its own, and need not be raised again here.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
