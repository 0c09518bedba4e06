//! What unpacking needs, whatever the archive's format.

use crate::ModuleContext;
use crate::host::Attributes;

/// An archive on the host, and the directory that it is to be unpacked in.
pub struct Unpacking<'a> {
    pub call: &'a ModuleContext,
    pub archive: &'a str,
    pub dest: &'a str,
    pub attributes: Attributes,
}

/// What an archive holds, and one line for each way in which the destination differs from it.
pub struct Comparison {
    pub members: Vec<String>,
    pub differences: Vec<String>,
}
