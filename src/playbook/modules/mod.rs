//! The modules that tasks call.
//!
//! A native module asks the host's shell for what is there, decides in Rust, and only then changes
//! anything. Each program started on a host costs more than a round trip, so scripts prefer builtins.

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
mod result;
mod setup;
mod source;
mod system;
mod text;

pub use behaviour::{ActionPlugin, Behaviour, VarLayer};
pub use call::{AsyncOptions, ModuleContext, local_path};
pub use commands::job;
pub use host::{Attributes, HostFile, Mode, Save};
pub use library::Library;
pub use module::Module;
pub use parameters::{FREE_FORM, Parameter, Parameters};
pub use result::{Diff, ModuleResult};
