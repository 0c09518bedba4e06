//! Starting, stopping and enabling services.

mod state;
pub mod systemd;
mod sysvinit;

use quorate_base::error::Result;

use crate::{Module, ModuleContext, ModuleResult, Parameter};
use state::STATE;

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
