//! Everything that is printed. Results go to stdout; progress, questions and errors go to stderr.

pub mod etcd;
pub mod galaxy;
pub mod inventory;
mod log;
mod log_file;
pub mod playbook;
pub mod run;
mod secrets;
mod terminal;

pub use log::show_events;
pub use log_file::copy_output_to;
pub use secrets::{has_masked_result, hide_secrets_of, mask};
pub use terminal::{
    Terminal, check_written, error, is_read, json, note, output_error, progress, result, verbatim, warning,
};
