//! `service_facts`.

use std::collections::BTreeMap;

use minijinja::value::Serde;
use quorate_base::error::Result;
use quorate_inventory::Value;
use serde::Serialize;

use crate::host::Fields;
use crate::system::program::ask;
use crate::{Module, ModuleContext, ModuleResult};

pub static SERVICE_FACTS: Module = Module::new("service_facts", &[], |call| Box::pin(run(call)));

const SURVEY: &str = r#"
if command -v service >/dev/null && ! command -v chkconfig >/dev/null; then
    printf '\0scripts\0'
    service --status-all 2>/dev/null
fi
[ -d /run/systemd/system ] || exit 0
printf '\0units\0'
systemctl list-units --type service --all --full --plain --no-legend --no-pager || exit
printf '\0files\0'
systemctl list-unit-files --type service --full --no-legend --no-pager"#;

#[derive(Serialize)]
struct Service<'a> {
    name: &'a str,
    state: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a str>,
    source: &'a str,
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let printed = ask(call, SURVEY, &[]).await?;
    let [scripts, units, files] =
        ["scripts", "units", "files"].map(|name| Fields::parse(&printed).line(name).unwrap_or_default());
    let state = |is_running| if is_running { "running" } else { "stopped" };
    let mut services = BTreeMap::new();
    for row in rows(&scripts) {
        let ["[", sign, "]", name] = row[..] else { continue };
        services.insert(name, Service { name, state: state(sign == "+"), status: None, source: "sysv" });
    }
    for row in rows(&units) {
        let [name, load, active, sub, ..] = row[..] else { continue };
        let fault = [load, active].into_iter().find(|word| ["not-found", "masked", "failed"].contains(word));
        services.insert(
            name,
            Service { name, state: state(sub == "running"), status: fault.or(Some("unknown")), source: "systemd" },
        );
    }
    for row in rows(&files) {
        let [name, status, ..] = row[..] else { continue };
        let unloaded = Service { name, state: "unknown", status: Some("unknown"), source: "systemd" };
        let service = services.entry(name).or_insert(unloaded);
        service.status = service.status.filter(|fault| *fault != "unknown").or(Some(status));
    }
    // An alias is listed only as a file, and may well be running.
    let unloaded = services.values().filter(|it| it.state == "unknown" && !it.name.ends_with("@.service"));
    let unloaded: Vec<_> = unloaded.map(|service| service.name).collect();
    let shown = ask(call, r#"[ $# = 0 ] || systemctl show -p ActiveState -- "$@" || :"#, &unloaded).await?;
    let states =
        str::from_utf8(&shown).unwrap_or_default().lines().filter_map(|line| line.strip_prefix("ActiveState="));
    for (name, state) in unloaded.into_iter().zip(states) {
        services.entry(name).and_modify(|service| service.state = state);
    }
    if services.is_empty() {
        return Ok(ModuleResult::skip("Failed to find any services."));
    }
    let mut outcome = ModuleResult::new(false);
    outcome.facts.insert("services".into(), Value::from(Serde(&services)));
    Ok(outcome)
}

fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table.lines().map(|line| line.trim_start_matches(['*', '●']).split_whitespace().collect())
}
