//! Modules for services, packages, accounts and the system's settings.

use super::Module;

pub static MODULES: &[&Module] = &[];
