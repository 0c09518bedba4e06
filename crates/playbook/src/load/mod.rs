//! Reads playbooks, roles and included files into the model. Nothing here reaches a host.

mod arguments;
mod builder;
mod check;
mod entry;
mod fields;
mod include;
mod keywords;
mod loader;
mod names;
mod pairs;
mod play;
mod role;
mod task;

pub use check::{ExternalTasks, check};
pub use entry::Job;
pub use loader::Loader;
pub use names::included_name;
