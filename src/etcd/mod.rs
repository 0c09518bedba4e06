//! Every etcd command: observe, diagnose, plan, execute.

mod agreement;
pub mod api;
pub mod conduct;
pub mod diagnose;
pub mod disk;
pub mod execute;
#[cfg(test)]
mod formats;
pub mod journal;
pub mod member;
mod note;
pub mod observe;
pub mod pipeline;
pub mod plan;
pub mod release;
pub mod saved;
pub mod service;
pub mod site;
pub mod tls;
pub mod version;

pub use quorate_base::words;
