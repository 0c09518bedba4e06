//! Services on hosts that have init scripts and no systemd.

use std::time::Duration;

use quorate_base::error::{Error, Result};

use super::state::{missing, transition};
use crate::call::words;
use crate::host::Fields;
use crate::system::program::{Program, ask};
use crate::{ModuleContext, ModuleResult};

pub async fn converge(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let name = parameters.required("name")?;
    if parameters.flag("daemon_reload") {
        return Err(Error::input("daemon_reload needs systemd"));
    }
    let printed =
        ask(call, include_str!("sysvinit.sh"), &[name, parameters.text("pattern").unwrap_or_default()]).await?;
    let found = Fields::parse(&printed);
    if !found.has("exists") {
        return Err(missing(name));
    }
    let mut outcome = ModuleResult::new(false).with("name", name);
    if let Some(enabled) = parameters.optional_flag("enabled") {
        if enabled != found.has("enabled") {
            outcome.changed = true;
            enable(call, name, enabled, found.has("chkconfig")).await?;
        }
        outcome = outcome.with("enabled", enabled);
    }
    if let Some(state) = parameters.text("state") {
        let (command, state) = transition(state, found.has("running"));
        if let Some(command) = command {
            outcome.changed = true;
            control(call, name, command).await?;
        }
        outcome = outcome.with("state", state);
    }
    Ok(outcome)
}

async fn enable(call: &ModuleContext, name: &str, enabled: bool, has_chkconfig: bool) -> Result<()> {
    if has_chkconfig {
        return Program::new("chkconfig").words([name, if enabled { "on" } else { "off" }]).change(call).await;
    }
    for command in if enabled { &["defaults", "enable"][..] } else { &["disable"] } {
        Program::new("update-rc.d").words([name, command]).change(call).await?;
    }
    Ok(())
}

async fn control(call: &ModuleContext, name: &str, command: &str) -> Result<()> {
    let arguments = words(call.parameters.text("arguments").unwrap_or_default())?;
    // In a session of its own, so that the daemon outlives the connection.
    let script = |command: &str| {
        Program::new("setsid").words([format!("/etc/init.d/{name}"), command.to_owned()]).words(&arguments)
    };
    match call.parameters.integer("sleep").filter(|_| command == "restart" && !call.check) {
        Some(seconds) => {
            script("stop").change(call).await?;
            tokio::time::sleep(Duration::from_secs(seconds.unsigned_abs())).await;
            script("start").change(call).await
        }
        None => script(command).change(call).await,
    }
}
