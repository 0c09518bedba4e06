//! Files on a host: looking at them, setting their attributes and replacing them.

pub mod attributes;
pub mod directory;
mod file;
pub mod path;
mod path_lock;
mod scratch;
mod status;
pub mod tree;

pub use super::mode::Mode;
pub use attributes::Attributes;
pub use file::{Content, HostFile, Save, Source, switch};
pub use path_lock::lock_path;
pub use scratch::with_scratch;
pub use status::{Fields, FileKind, STATUS_FUNCTIONS, Status};

/// A script that makes `$quorate_workspace`, a private directory that goes when the script ends.
pub const WORKSPACE: &str = include_str!("workspace.sh");
