//! `async_status`.

use quorate_base::error::Result;

use crate::{Behaviour, Module, ModuleContext, ModuleResult, Parameter, job};

const PARAMETERS: &[Parameter] =
    &[Parameter::text("jid").required(), Parameter::text("mode").choices(&["status", "cleanup"]).default("status")];
pub static ASYNC_STATUS: Module = Module::new("async_status", PARAMETERS, |call| Box::pin(run(call)))
    .without_check_mode()
    .behaving(Behaviour { polls_job: true, ..Behaviour::USUAL });

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let id = call.parameters.required("jid")?;
    match call.parameters.text("mode") {
        Some("cleanup") => job::clean_up(call, id).await,
        _ => job::status(call, id).await,
    }
}
