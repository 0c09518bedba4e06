use itertools::Itertools;
use quorate_base::error::{Error, Result};

use crate::call::lossy;
use crate::system::program::{Program, ask};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static UFW: Module = Module::new("ufw", PARAMETERS, |call| Box::pin(run(call)))
    .one_of(&[&["state", "default", "rule", "logging"]])
    .exclusive(&[&["name", "proto", "logging"], &["direction", "interface_in"], &["direction", "interface_out"]])
    .partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("state").choices(&["enabled", "disabled", "reloaded", "reset"]),
    Parameter::text("default").aliases(&["policy"]).choices(&["allow", "deny", "reject"]),
    Parameter::text("logging").choices(&["on", "off", "low", "medium", "high", "full"]),
    Parameter::text("direction").choices(&["in", "incoming", "out", "outgoing", "routed"]),
    Parameter::text("rule").choices(&["allow", "deny", "limit", "reject"]),
    Parameter::flag("delete"),
    Parameter::flag("route"),
    Parameter::flag("log"),
    Parameter::integer("insert"),
    Parameter::text("insert_relative_to").choices(&["zero"]),
    Parameter::text("interface").aliases(&["if"]),
    Parameter::text("interface_in").aliases(&["if_in"]),
    Parameter::text("interface_out").aliases(&["if_out"]),
    Parameter::text("from_ip").aliases(&["from", "src"]).default("any"),
    Parameter::text("from_port"),
    Parameter::text("to_ip").aliases(&["dest", "to"]).default("any"),
    Parameter::text("to_port").aliases(&["port"]),
    Parameter::text("proto").aliases(&["protocol"]).choices(PROTOCOLS),
    Parameter::text("name").aliases(&["app"]),
    Parameter::text("comment"),
];

const PROTOCOLS: &[&str] = &["any", "tcp", "udp", "ipv6", "esp", "ah", "gre", "igmp", "vrrp"];

/// `ufw status` shows no setting or rule while the firewall is off. Its files have them always.
const SURVEY: &str = r#"
ufw status || exit
cat /etc/default/ufw /etc/ufw/ufw.conf
cat /etc/ufw/user.rules /etc/ufw/user6.rules /lib/ufw/user.rules /lib/ufw/user6.rules 2>/dev/null || :"#;

struct Survey(String);

impl Survey {
    async fn take(call: &ModuleContext) -> Result<Self> {
        Ok(Self(lossy(&ask(call, SURVEY, &[]).await?)))
    }

    fn is_active(&self) -> bool {
        self.0.lines().contains(&"Status: active")
    }

    fn setting(&self, name: &str) -> &str {
        let value = self.0.lines().filter_map(|line| line.trim().strip_prefix(name)?.strip_prefix('=')).next_back();
        value.unwrap_or_default().trim_matches(['"', '\''])
    }
}

/// ufw notes each rule in its files on a line of this form.
fn rules(text: &str) -> Vec<&str> {
    text.lines().filter(|line| line.starts_with("### tuple")).collect()
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let before = Survey::take(call).await?;
    let rule = call.parameters.has("rule").then(|| rule(call)).transpose()?;
    let settings = [state(call, &before), default_policy(call, &before)?, logging(call, &before)];
    let mut commands = Vec::new();
    for command in settings.into_iter().flatten() {
        command.change(call).await?;
        commands.push(command.command_line().join(" "));
    }
    let mut changed = !commands.is_empty();
    if let Some(rule) = rule {
        let printed = rule.text(call).await?;
        commands.push(rule.command_line().join(" "));
        changed |= match call.check {
            true if call.parameters.flag("delete") => printed.lines().any(says_rule_exists),
            true => !printed.lines().all(|line| line.starts_with("Skipping")),
            false => rules(&before.0) != rules(&Survey::take(call).await?.0),
        };
    }
    Ok(ModuleResult::new(changed).with("commands", commands))
}

/// In the dry run of adding a rule, which stands in for that of deleting it: ufw says the same of every deletion.
fn says_rule_exists(line: &str) -> bool {
    line.starts_with("Skipping") || line.starts_with("Rule updated")
}

fn state(call: &ModuleContext, before: &Survey) -> Option<Program> {
    let command = match call.parameters.text("state")? {
        "enabled" if !before.is_active() || before.setting("ENABLED") != "yes" => "enable",
        "disabled" if before.is_active() || before.setting("ENABLED") == "yes" => "disable",
        "reloaded" => "reload",
        "reset" => "reset",
        _ => return None,
    };
    Some(Program::new("ufw").words(["--force", command]))
}

/// A reset in the same task undoes the settings that were seen before it.
fn is_reset(call: &ModuleContext) -> bool {
    call.parameters.text("state") == Some("reset")
}

fn default_policy(call: &ModuleContext, before: &Survey) -> Result<Option<Program>> {
    let Some(policy) = call.parameters.text("default") else { return Ok(None) };
    let direction = call.parameters.text("direction").unwrap_or("incoming");
    let chain = match direction {
        "incoming" => "INPUT",
        "outgoing" => "OUTPUT",
        "routed" => "FORWARD",
        _ => return Err(Error::input("the direction of a default must be incoming, outgoing or routed")),
    };
    let target = match policy {
        "allow" => "ACCEPT",
        "deny" => "DROP",
        _ => "REJECT",
    };
    let differs = is_reset(call) || before.setting(&format!("DEFAULT_{chain}_POLICY")) != target;
    Ok(differs.then(|| Program::new("ufw").words(["default", policy, direction])))
}

fn logging(call: &ModuleContext, before: &Survey) -> Option<Program> {
    let (level, now) = (call.parameters.text("logging")?, before.setting("LOGLEVEL"));
    let differs = is_reset(call) || if level == "on" { now == "off" } else { now != level };
    differs.then(|| Program::new("ufw").words(["logging", level]))
}

fn rule(call: &ModuleContext) -> Result<Program> {
    let parameters = &call.parameters;
    let text = |name| parameters.text(name).filter(|text| !text.is_empty());
    if text("direction").is_some_and(|direction| !matches!(direction, "in" | "out")) {
        return Err(Error::input("the direction of a rule must be in or out"));
    } else if parameters.has("interface") && !parameters.has("direction") {
        return Err(Error::input("a rule for an interface needs a direction"));
    } else if !parameters.flag("route") && parameters.has("interface_in") && parameters.has("interface_out") {
        return Err(Error::input("only a route can have both interface_in and interface_out"));
    }
    let on = |direction, name| text(name).into_iter().flat_map(move |interface| [direction, "on", interface]);
    Ok(Program::new("ufw")
        .switch("--dry-run", call.check)
        .switch("route", parameters.flag("route"))
        .switch("delete", parameters.flag("delete") && !call.check)
        .option("insert", parameters.integer("insert").filter(|_| !parameters.flag("delete")))
        .words(text("rule"))
        .words(text("direction"))
        .option("on", text("interface"))
        .words(on("in", "interface_in").chain(on("out", "interface_out")))
        .switch("log", parameters.flag("log"))
        .option("from", text("from_ip"))
        .option("port", text("from_port"))
        .option("to", text("to_ip"))
        .option("port", text("to_port"))
        .option("proto", text("proto"))
        .option("app", text("name"))
        .option("comment", text("comment")))
}
