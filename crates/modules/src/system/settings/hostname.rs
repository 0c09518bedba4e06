use quorate_base::error::Result;

use crate::host::Fields;
use crate::system::program::{Program, ask};
use crate::system::shared::single_line;
use crate::{Diff, HostFile, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static HOSTNAME: Module = Module::new("hostname", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] =
    &[Parameter::text("name").required(), Parameter::text("use").choices(&["systemd", "debian", "alpine"])];

const SURVEY: &str = r#"
read -r current </proc/sys/kernel/hostname
[ ! -r /etc/hostname ] || while read -r stored; do case $stored in '' | '#'*) ;; *) break ;; esac; done </etc/hostname
printf '\0current\0%s\0stored\0%s' "$current" "${stored-}"
[ ! -d /run/systemd/system ] || ! command -v hostnamectl >/dev/null || printf '\0systemd\0'
printf '\0fqdn\0'
hostname -f 2>/dev/null || :"#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let name = single_line("name", call.parameters.required("name")?)?;
    let mut printed = ask(call, SURVEY, &[]).await?;
    let found = Fields::parse(&printed);
    let old =
        ["stored", "current"].into_iter().map(|field| found.line(field).unwrap_or_default()).find(|old| old != name);
    let mut outcome = ModuleResult::new(old.is_some()).with("name", name);
    if let Some(old) = old {
        outcome.diffs.extend(
            call.diff.then(|| Diff::text("hostname", format!("hostname = {old}\n"), format!("hostname = {name}\n"))),
        );
        set(call, name, call.parameters.text("use").map_or(found.has("systemd"), |chosen| chosen == "systemd")).await?;
        printed = ask(call, SURVEY, &[]).await?;
    }
    let fqdn = Fields::parse(&printed).line("fqdn").unwrap_or_else(|| name.to_owned());
    let (short, domain) =
        (name.split('.').next().unwrap_or(name), fqdn.split_once('.').map_or("", |(_, domain)| domain));
    let facts =
        [("ansible_hostname", short), ("ansible_nodename", name), ("ansible_fqdn", &fqdn), ("ansible_domain", domain)];
    outcome.facts.extend(facts.map(|(fact, value)| (fact.into(), value.into())));
    Ok(outcome)
}

async fn set(call: &ModuleContext, name: &str, through_systemd: bool) -> Result<()> {
    if through_systemd {
        return Program::new("hostnamectl")
            .words(["--static", "--transient", "set-hostname", "--", name])
            .change(call)
            .await;
    }
    Program::new("hostname").words(["--", name]).change(call).await?;
    // A container's file is a mount point, which cannot be renamed over.
    let save = Save { unsafe_writes: true, ..Save::default() };
    HostFile::read(call, "/etc/hostname").await?.save(call, format!("{name}\n").as_bytes(), &save).await.map(drop)
}
