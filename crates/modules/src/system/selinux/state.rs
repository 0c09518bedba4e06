use itertools::Itertools;
use quorate_base::error::{Error, Result};

use crate::host::Fields;
use crate::system::program::{Program, ask};
use crate::system::shared::{echo, joined, only_off, single_line};
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static SELINUX: Module = Module::new("selinux", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::text("state").required().choices(&["enforcing", "permissive", "disabled"]),
    Parameter::text("policy"),
    Parameter::path("configfile").aliases(&["conf", "file"]).default("/etc/selinux/config"),
    only_off("update_kernel_param"),
];

const SURVEY: &str = r#"
[ ! -e "/etc/selinux/$1/policy" ] || printf '\0policy\0'
[ ! -r /sys/fs/selinux/enforce ] || { read -r mode </sys/fs/selinux/enforce; printf '\0enforce\0%s' "$mode"; }"#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (state, path) = (call.parameters.required("state")?, call.parameters.required("configfile")?);
    let policy = call
        .parameters
        .text("policy")
        .filter(|policy| !policy.is_empty())
        .map(|policy| single_line("policy", policy))
        .transpose()?;
    if policy.is_none() && state != "disabled" {
        return Err(Error::input("Policy is required if state is not 'disabled'"));
    }
    let file = HostFile::read(call, path).await?;
    if !file.exists() {
        return Err(Error::failed(format!("Unable to find file {path}")).hint("install the SELinux policy's package"));
    }
    let printed = ask(call, SURVEY, &[policy.unwrap_or_default()]).await?;
    let found = Fields::parse(&printed);
    let running = found.line("enforce").map_or("disabled", |mode| if mode == "1" { "enforcing" } else { "permissive" });

    let mut lines = file.text()?.lines().map(str::to_owned).collect_vec();
    let mut changes = Vec::from_iter(
        set(&mut lines, "SELINUX", state).map(|old| format!("Config SELinux state changed from '{old}' to '{state}'")),
    );
    if let Some(policy) = policy
        && let Some(old) = set(&mut lines, "SELINUXTYPE", policy)
    {
        // A host that is told to load a policy which it lacks does not boot.
        if !found.has("policy") {
            return Err(Error::failed(format!("Policy {policy} does not exist in /etc/selinux/")));
        }
        changes.push(format!("SELinux policy configuration in '{path}' changed from '{old}' to '{policy}'"));
    }
    let mut outcome = ModuleResult::default();
    if !changes.is_empty() {
        outcome = file.save(call, joined(&lines).as_bytes(), &Save::default()).await?;
    }
    // Only a boot turns SELinux on or off. Until then, permissive is the nearest to disabled.
    if running != "disabled" && (running == "enforcing") != (state == "enforcing") {
        Program::new("setenforce").words([if state == "enforcing" { "1" } else { "0" }]).change(call).await?;
        changes
            .push(format!("SELinux state changed from '{running}' to '{}'", state.replace("disabled", "permissive")));
        outcome.changed = true;
    }
    let needs_reboot = (running == "disabled") != (state == "disabled");
    outcome.warnings.extend(needs_reboot.then(|| format!("Reboot is required to set SELinux state to '{state}'")));
    let outcome =
        echo(call, outcome, &["configfile", "state"]).with("policy", policy.or(setting(&lines, "SELINUXTYPE")));
    Ok(outcome.with("msg", changes.join(", ")).with("reboot_required", needs_reboot))
}

fn setting<'a>(lines: &'a [String], name: &str) -> Option<&'a str> {
    lines.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).map(str::trim)
}

/// Gives the old value if it was another.
fn set(lines: &mut Vec<String>, name: &str, value: &str) -> Option<String> {
    let old = Some(setting(lines, name).unwrap_or_default().to_owned()).filter(|old| old != value)?;
    let (prefix, mut found) = (format!("{name}="), false);
    for line in lines.iter_mut().filter(|line| line.starts_with(&prefix)) {
        (*line, found) = (format!("{prefix}{value}"), true);
    }
    lines.extend((!found).then(|| prefix + value));
    Some(old)
}
