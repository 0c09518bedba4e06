//! Starting, stopping and enabling services.

pub mod systemd;
mod sysvinit;

use crate::error::{Error, Result};
use crate::playbook::modules::{Module, ModuleContext, ModuleResult, Parameter};

pub static SERVICE: Module =
    Module::new("service", PARAMETERS, |call| Box::pin(run(call))).one_of(&[&["state", "enabled"]]);

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    STATE,
    Parameter::flag("enabled"),
    Parameter::text("use").choices(&["auto", "systemd", "sysvinit", "service"]).default("auto"),
    Parameter::text("arguments").aliases(&["args"]),
    Parameter::text("pattern"),
    Parameter::integer("sleep"),
    Parameter::flag("daemon_reload").aliases(&["daemon-reload"]),
];

/// `running` is 1.9's word for `started`.
const STATE: Parameter = Parameter::text("state").choices(&["started", "stopped", "restarted", "reloaded", "running"]);

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let manager = call.parameters.required("use")?;
    if manager != "sysvinit" {
        let survey = systemd::Survey::take(call).await?;
        if survey.is_running || manager == "systemd" {
            let mut outcome = systemd::converge(call, survey).await?;
            let unused = ["arguments", "pattern", "sleep"].into_iter().filter(|name| call.parameters.has(name));
            outcome.warnings.extend(unused.map(|name| format!("Ignoring \"{name}\" as it is not used in \"systemd\"")));
            return Ok(outcome);
        }
    }
    sysvinit::converge(call).await
}

/// What to tell the service manager, if anything, and the state that the service is then in.
fn transition(state: &str, is_running: bool) -> (Option<&'static str>, &'static str) {
    match (state, is_running) {
        ("stopped", _) => (is_running.then_some("stop"), "stopped"),
        (_, false) => (Some("start"), "started"),
        ("restarted", true) => (Some("restart"), "started"),
        ("reloaded", true) => (Some("reload"), "started"),
        _ => (None, "started"),
    }
}

fn missing(name: &str) -> Error {
    Error::failed(format!("Could not find the requested service {name}: host"))
}
