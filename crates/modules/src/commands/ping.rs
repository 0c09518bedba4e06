//! `ping`: proves that the host runs what we send.

use quorate_base::error::{Error, Result};

use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[Parameter::text("data").default("pong")];

pub static PING: Module = Module::new("ping", PARAMETERS, |call| Box::pin(run(call)));

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    match call.parameters.required("data")? {
        "crash" => Err(Error::failed("boom")),
        data => Ok(ModuleResult::new(false).with("ping", call.script("printf %s \"$1\"", &[data]).await?.text()?)),
    }
}
