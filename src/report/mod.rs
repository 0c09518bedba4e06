//! Everything that is printed. Results go to stdout; progress, questions and errors go to stderr.

pub mod etcd;
pub mod inventory;
pub mod playbook;
pub mod run;
mod terminal;

pub use terminal::{Terminal, error, json, note, progress, result, warning};
