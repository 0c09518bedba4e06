//! The `name` and `state` parameters of the package modules.

use quorate_base::error::{Error, Result};

use crate::{ModuleContext, Parameter};

pub const PACKAGE_STATE: Parameter =
    Parameter::text("state").choices(&["present", "installed", "latest", "absent", "removed"]).default("present");

/// The packages that a task names. A name must not pass for an option.
pub fn names(call: &ModuleContext) -> Result<Vec<String>> {
    let names =
        call.parameters.texts("name").into_iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
    names
        .map(|name| {
            if name.starts_with('-') {
                Err(Error::input(format!("'{name}' is not a package's name")))
            } else {
                Ok(name)
            }
        })
        .collect()
}
