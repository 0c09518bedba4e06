use indexmap::IndexMap;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;

use super::state::{STATE, missing, transition};
use crate::call::lossy;
use crate::host::{Fields, switch};
use crate::system::program::{Program, ask, probe};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static SYSTEMD: Module = Module::new("systemd", PARAMETERS, |call| Box::pin(run(call)))
    .probing_first()
    .aliases(&["systemd_service"])
    .one_of(&[&["name", "state", "enabled", "masked", "daemon_reload", "daemon_reexec"]]);

pub const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").aliases(&["service", "unit"]),
    STATE,
    Parameter::flag("enabled"),
    Parameter::flag("masked"),
    Parameter::flag("force"),
    Parameter::flag("no_block"),
    Parameter::flag("daemon_reload").aliases(&["daemon-reload"]),
    Parameter::flag("daemon_reexec").aliases(&["daemon-reexec"]),
    Parameter::text("scope").choices(&["system", "user", "global"]).default("system"),
];

/// A login through sudo has no session, and so no way to the user's manager.
const FIND_USER_MANAGER: &str = "export XDG_RUNTIME_DIR=\"${XDG_RUNTIME_DIR:-/run/user/$(id -u)}\"\n";

pub struct Survey {
    /// Whether systemd is the host's running init.
    pub is_running: bool,
    exists: bool,
    is_enabled: bool,
    is_masked: bool,
    properties: IndexMap<String, String>,
    /// What systemctl said if it could not show the unit.
    complaint: Option<String>,
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    converge(call, Survey::take(call).await?).await
}

fn scope(call: &ModuleContext) -> Option<String> {
    call.parameters.text("scope").filter(|scope| *scope != "system").map(|scope| format!("--{scope}"))
}

fn setup(call: &ModuleContext) -> &'static str {
    if scope(call).is_some() { FIND_USER_MANAGER } else { "" }
}

impl Survey {
    /// Reloads first if the task asks for that.
    pub async fn take(call: &ModuleContext) -> Result<Self> {
        let parameters = &call.parameters;
        let unit = parameters.text("name").unwrap_or_default();
        if unit.is_empty() && ["state", "enabled", "masked"].iter().any(|name| parameters.has(name)) {
            return Err(Error::input("state, enabled and masked need a name"));
        }
        if unit.contains(['*', '?', '[']) {
            return Err(Error::input(format!("'{unit}' is a pattern: name one unit")));
        }
        let command = |name, command| if parameters.flag(name) && !call.check { command } else { "" };
        let (wants_enablement, scope) = (parameters.has("enabled") || parameters.has("masked"), scope(call));
        let (reload, reexec) = (command("daemon_reload", "daemon-reload"), command("daemon_reexec", "daemon-reexec"));
        let mut arguments = vec![unit, switch(wants_enablement), reload, reexec];
        arguments.extend(scope.as_deref());
        let script = [setup(call), include_str!("systemd.sh")].concat();
        let printed = match [reload, reexec] {
            ["", ""] => probe(call, &script, &arguments).await?,
            _ => ask(call, &script, &arguments).await?,
        };
        Ok(Self::parse(&Fields::parse(&printed), scope.is_none()))
    }

    fn parse(fields: &Fields<'_>, is_system: bool) -> Self {
        let (shown, enablement) =
            (fields.line("show").unwrap_or_default(), fields.line("enablement").unwrap_or_default());
        let pairs = shown
            .lines()
            .filter_map(|line| line.split_once('='))
            .filter(|(name, _)| name.chars().all(char::is_alphanumeric));
        let properties: IndexMap<_, _> =
            pairs.map(|(name, value)| (name.to_owned(), value.trim().to_owned())).collect();
        let has_script = is_system && fields.has("script");
        let is_known = match properties.get("LoadState") {
            Some(state) => state != "not-found",
            None => !["", "not-found"].contains(&enablement.as_str()),
        };
        let is_enabled = match fields.has("enabled") {
            true => !["enabled-runtime", "indirect", "alias"].contains(&enablement.as_str()),
            false => has_script && fields.has("linked") && !enablement.ends_with("disabled"),
        };
        Self {
            is_running: fields.has("running"),
            exists: is_known || has_script,
            is_enabled,
            is_masked: enablement == "masked",
            properties,
            complaint: fields.has("unshown").then_some(shown),
        }
    }

    fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }
}

pub async fn converge(call: &ModuleContext, mut survey: Survey) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let mut outcome = ModuleResult::new(false)
        .with("name", parameters.text("name"))
        .with("status", Value::from_pairs(survey.properties.clone()));
    let Some(unit) = parameters.text("name").filter(|unit| !unit.is_empty()) else { return Ok(outcome) };
    if let Some(error) =
        survey.property("LoadError").filter(|_| !matches!(survey.property("LoadState"), Some("masked" | "not-found")))
    {
        return Err(Error::failed(format!("Error loading unit file '{unit}': {error}")));
    }
    if let Some(masked) = parameters.optional_flag("masked").filter(|masked| *masked != survey.is_masked) {
        outcome.changed = true;
        systemctl(call, if masked { "mask" } else { "unmask" }, unit).await?;
        survey = Survey::take(call).await?;
    }
    if !survey.exists && (parameters.has("enabled") || parameters.has("state")) {
        return Err(missing(unit));
    }
    if let Some(enabled) = parameters.optional_flag("enabled") {
        if enabled != survey.is_enabled {
            outcome.changed = true;
            systemctl(call, if enabled { "enable" } else { "disable" }, unit).await?;
        }
        outcome = outcome.with("enabled", enabled);
    }
    let Some(state) = parameters.text("state") else { return Ok(outcome) };
    let Some(activity) = survey.property("ActiveState") else {
        if survey.is_running {
            return Err(Error::failed(format!(
                "Service is in unknown state: {}",
                survey.complaint.unwrap_or_default()
            )));
        }
        outcome.warnings.push("systemd is not running here, so the service's state is left as it is".into());
        return Ok(outcome.with("state", state));
    };
    let is_running = matches!(activity, "active" | "activating") || (activity == "deactivating" && state == "stopped");
    let (command, state) = transition(state, is_running);
    if let Some(command) = command {
        outcome.changed = true;
        systemctl(call, command, unit).await?;
    }
    Ok(outcome.with("state", state))
}

async fn systemctl(call: &ModuleContext, command: &str, unit: &str) -> Result<()> {
    if call.check {
        return Ok(());
    }
    let systemctl = Program::new("systemctl").after(setup(call)).words(scope(call));
    let systemctl = systemctl
        .switch("--no-block", call.parameters.flag("no_block"))
        .switch("--force", call.parameters.flag("force"));
    let output = systemctl.words([command, "--", unit]).output(call).await?;
    match output.success() {
        true => Ok(()),
        false => Err(Error::failed(format!("Unable to {command} service {unit}: {}", lossy(&output.stderr).trim()))),
    }
}
