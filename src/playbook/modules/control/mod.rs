//! Modules that act on the run itself.

use super::Module;

pub static MODULES: &[&Module] = &[];
