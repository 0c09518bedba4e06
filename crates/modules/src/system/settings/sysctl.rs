use itertools::Itertools;
use quorate_base::error::{Error, Result};

use crate::call::lossy;
use crate::system::program::Program;
use crate::system::shared::{STATE, joined, single_line, wants_absent};
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static SYSCTL: Module = Module::new("sysctl", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required().aliases(&["key"]),
    Parameter::text("value").aliases(&["val"]),
    STATE,
    Parameter::path("sysctl_file").default("/etc/sysctl.conf"),
    Parameter::flag("reload").default("yes"),
    Parameter::flag("sysctl_set"),
    Parameter::flag("ignoreerrors"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let (name, path) = (single_line("name", parameters.required("name")?.trim())?, parameters.required("sysctl_file")?);
    let value = if wants_absent(call) { None } else { Some(value(call)?) };
    let (reload, set) = (parameters.flag("reload"), parameters.flag("sysctl_set"));
    let sysctl = Program::new("sysctl").switch("-e", parameters.flag("ignoreerrors"));

    let file = HostFile::read(call, path).await?;
    let mut outcome = ModuleResult::default();
    if let Some(value) = value.filter(|_| reload || set) {
        let live = lossy(&Program::new("sysctl").words(["-e", "-n", "--", name]).output(call).await?.stdout);
        let is_unknown = live.is_empty() && parameters.flag("ignoreerrors");
        outcome.changed = !is_unknown && !is_same(&live, value);
        // Before the file is written, so that a value which the kernel refuses is not left for the next boot.
        if outcome.changed && set {
            apply(call, sysctl.clone().words(["-w", "--", &format!("{name}={value}")])).await?;
        }
    }
    if let Some(text) = edit(file.text()?, name, value) {
        outcome.absorb(file.save(call, text.as_bytes(), &Save::default()).await?);
    }
    if outcome.changed && reload {
        apply(call, sysctl.words(["-p", path])).await?;
    }
    Ok(outcome)
}

fn value(call: &ModuleContext) -> Result<&str> {
    let value = call.parameters.required("value")?.trim();
    match value.to_lowercase().as_str() {
        "" => Err(Error::input("value cannot be blank")),
        "true" | "yes" | "on" | "y" | "t" => Ok("1"),
        "false" | "no" | "off" | "n" | "f" => Ok("0"),
        _ => single_line("value", value),
    }
}

fn is_same(left: &str, right: &str) -> bool {
    left.split_whitespace().eq(right.split_whitespace())
}

/// The new text, unless the last line for the name, which is the one that counts, is right already.
fn edit(text: &str, name: &str, value: Option<&str>) -> Option<String> {
    let value_in = |line| str::split_once(line, '=').filter(|(own, _)| own.trim() == name).map(|(_, value)| value);
    match (text.lines().rev().find_map(value_in), value) {
        (None, None) => return None,
        (Some(current), Some(value)) if is_same(current, value) => return None,
        _ => {}
    }
    let setting = value.map(|value| format!("{name}={value}"));
    let mut lines = text.lines().filter(|line| value_in(line).is_none()).collect_vec();
    let at = text.lines().position(|line| value_in(line).is_some()).unwrap_or(lines.len());
    lines.splice(at..at, setting.as_deref());
    Some(joined(&lines))
}

/// Some versions of sysctl report a refused value and still succeed.
async fn apply(call: &ModuleContext, sysctl: Program) -> Result<()> {
    if call.check {
        return Ok(());
    }
    let complaint = lossy(&sysctl.run(call).await?.stderr);
    let was_refused = complaint.contains("Invalid argument") || complaint.contains("Read-only file system");
    if was_refused { Err(Error::failed(complaint.trim())) } else { Ok(()) }
}
