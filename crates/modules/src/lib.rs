//! The modules that tasks call: quorate's own, and those of a project's `library/` or an installed Ansible. The
//! [`Library`] finds a [`Module`] by name. A module declares its [`Parameter`]s and its [`Behaviour`], runs with a
//! [`ModuleContext`] for one host, and gives a [`ModuleResult`]. To add one, declare it in a file under the folder of its
//! kind, and list it in that folder's `MODULES`.
//!
//! A native module asks the host's shell for what is there, decides in Rust, and only then changes
//! anything. Each program started on a host costs more than a round trip, so scripts prefer builtins.
//!
//! This crate is internal to quorate, and has no stable API.

mod archive;
mod behaviour;
mod call;
mod commands;
pub mod control;
mod editing;
mod external;
mod files;
mod host;
mod library;
mod mode;
mod module;
mod network;
mod parameters;
mod probe;
mod result;
mod setup;
mod source;
mod system;
mod text;
pub mod values;

pub use behaviour::{ActionPlugin, Behaviour, VarLayer};
pub use call::{AsyncOptions, ModuleContext};
pub use commands::job;
pub use host::{Attributes, HostFile, Mode, Save};
pub use library::Library;
pub use module::Module;
pub use parameters::{FREE_FORM, Parameter, Parameters};
pub use probe::Prober;
pub use result::{Diff, ModuleResult};
