//! Runs what was loaded.
//!
//! A play runs as one or more batches of hosts. A `PlayContext` holds what is fixed for a batch, and a `Batch` what
//! changes. The `Strategy` decides which hosts run which task next. `dispatch` gives that task to `run_task` once for
//! each host, and hands the results to the `HostStore`, which alone applies them.

mod background;
mod batch;
mod context;
mod custom_stats;
mod dispatch;
mod fact_cache;
mod handlers;
mod include;
mod interpreters;
mod invocation;
mod invoke;
mod layers;
mod look_ahead;
mod looping;
mod meta;
mod play;
mod play_keywords;
mod prompts;
mod reach;
mod result;
mod roster;
mod run_task;
mod runner;
mod start;
mod store;
mod strategy;
mod task;
mod variables;

pub use context::Request;
pub use play_keywords::PlayListing;
pub use runner::{RunStatus, Runner};
