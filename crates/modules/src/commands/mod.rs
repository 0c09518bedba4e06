//! Modules that run the operator's own commands.

mod command;
mod guard;
pub mod job;
mod ping;
mod result;
mod script;

use super::Module;

pub static MODULES: &[&Module] = &[&command::COMMAND, &command::SHELL, &script::RAW, &script::SCRIPT, &ping::PING];
