//! Reads the operator's Ansible directory. [`Project::load`] gives the settings of `ansible.cfg` ([`Config`]), the hosts,
//! groups and variables of every source ([`Inventory`]), and the [`Vault`] that decrypts and masks secrets. Variables
//! are [`Value`]s, and are not templated here.
//!
//! This crate is internal to quorate, and has no stable API.

mod address;
mod config;
mod extra_vars;
mod hosts;
mod outline;
mod pattern;
mod precedence;
mod program;
mod project;
mod settings;
mod source;
#[cfg(test)]
mod tests;
pub mod value;
mod vars_directory;
mod vault;
pub mod yaml;

pub use config::Config;
pub use hosts::Inventory;
pub use outline::Outline;
pub use project::{Project, Request};
pub use quorate_base::text;
pub use settings::AnsibleVersion;
pub use source::literal::parse as python_literal;
pub use value::{Timestamp, Unsafe, Value, Vars, Vaulted};
pub use vault::{PasswordRequest, Vault, VaultKey};
