//! SELinux's state, booleans and port labels.

pub mod boolean;
pub mod port;
pub mod state;

use quorate_base::error::{Error, Result};

use super::program::Program;
use crate::{ModuleContext, Parameter};

const IGNORE_STATE: Parameter = Parameter::flag("ignore_selinux_state");

/// Fails where SELinux is off, unless the task says to go on, as one does that prepares an image.
async fn is_enabled(call: &ModuleContext) -> Result<bool> {
    let is_enabled = Program::new("selinuxenabled").output(call).await?.success();
    if !is_enabled && !call.parameters.flag("ignore_selinux_state") {
        return Err(Error::failed("SELinux is disabled on this host."));
    }
    Ok(is_enabled)
}
