//! Inventory sources in; hosts, groups and variables out.

mod config;
mod extra_vars;
mod hosts;
mod outline;
mod pattern;
mod precedence;
mod project;
mod source;
#[cfg(test)]
mod tests;
pub mod text;
pub mod value;
mod vault;
pub mod yaml;

pub use config::Config;
pub use hosts::Inventory;
pub use outline::Outline;
pub use project::{Project, Request};
pub use source::literal::parse as python_literal;
pub use value::{Unsafe, Value, Vars};
pub use vault::{PasswordRequest, Vault, Vaulted};
