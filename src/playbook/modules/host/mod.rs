//! Files on a host: looking at them, setting their attributes and replacing them.

pub mod attributes;
pub mod directory;
mod file;
mod mode;
pub mod path;
mod scratch;
mod status;
pub mod tree;
mod turn;

pub use attributes::Attributes;
pub use file::{Content, HostFile, Save, Source, switch};
pub use mode::Mode;
pub use scratch::with_scratch;
pub use status::{Fields, FileKind, STATUS_FUNCTIONS, Status};
pub use turn::take_turn;

/// A script that makes `$quorate_workspace`, a private directory that goes when the script ends.
pub const WORKSPACE: &str = include_str!("workspace.sh");
