//! The `state` parameter, which means the same under every service manager.

use quorate_base::error::Error;

use crate::Parameter;

/// `running` is 1.9's word for `started`.
pub const STATE: Parameter =
    Parameter::text("state").choices(&["started", "stopped", "restarted", "reloaded", "running"]);

/// What to tell the service manager, if anything, and the state that the service is then in.
pub fn transition(state: &str, is_running: bool) -> (Option<&'static str>, &'static str) {
    match (state, is_running) {
        ("stopped", _) => (is_running.then_some("stop"), "stopped"),
        (_, false) => (Some("start"), "started"),
        ("restarted", true) => (Some("restart"), "started"),
        ("reloaded", true) => (Some("reload"), "started"),
        _ => (None, "started"),
    }
}

pub fn missing(name: &str) -> Error {
    Error::failed(format!("Could not find the requested service {name}: host"))
}
