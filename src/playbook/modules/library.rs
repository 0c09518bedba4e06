//! Finds the module that a task names.

use std::path::PathBuf;

use super::{Module, native, suggest};
use crate::error::{Error, Result};
use crate::inventory::Config;

pub struct Library {}

impl Library {
    pub fn new(_config: &Config) -> Self {
        Self {}
    }

    /// `directories` are the `library/` folders of the playbook and its roles.
    pub fn find(&self, name: &str, _directories: &[PathBuf]) -> Result<&'static Module> {
        super::find(name).ok_or_else(|| {
            let error = Error::input(format!("there is no module named `{name}`"));
            match suggest(name, native().flat_map(Module::names)) {
                Some(near) => error.hint(format!("did you mean `{near}`?")),
                None => error,
            }
        })
    }
}
