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
pub use external::Library;
pub use host::{Attributes, HostFile, Mode, Save};
pub use module::Module;
pub use parameters::{FREE_FORM, Parameter, Parameters};
pub use result::{Diff, ModuleResult};

fn native() -> impl Iterator<Item = &'static Module> {
    [
        archive::MODULES,
        commands::MODULES,
        control::MODULES,
        editing::MODULES,
        files::MODULES,
        network::MODULES,
        setup::MODULES,
        system::MODULES,
    ]
    .into_iter()
    .flatten()
    .copied()
}

/// The known name that a mistyped one was probably meant to be.
fn suggest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known.map(|name| (strsim::damerau_levenshtein(typed, name), name));
    distances.min().filter(|&(distance, _)| distance <= typed.len().div_ceil(4)).map(|(_, name)| name)
}
