//! Starting, stopping and enabling services.

pub mod facts;
mod state;
pub mod systemd;
mod sysvinit;

use quorate_base::error::{Error, Result};

use crate::{Module, ModuleContext, ModuleResult, Parameter};

/// It also takes the parameters of `systemd`, to which it hands the task on most hosts.
pub static SERVICE: Module = Module::new("service", PARAMETERS, |call| Box::pin(run(call)))
    .probing_first()
    .sharing(systemd::PARAMETERS)
    .one_of(&[&["name", "daemon_reload"]]);

const PARAMETERS: &[Parameter] = &[
    Parameter::text("use").choices(&["auto", "systemd", "sysvinit", "service"]).default("auto"),
    Parameter::text("arguments").aliases(&["args"]),
    Parameter::text("pattern"),
    Parameter::integer("sleep"),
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
    if call.parameters.has("masked") {
        return Err(Error::input("`masked` needs systemd, which this host does not run"));
    }
    sysvinit::converge(call).await
}
