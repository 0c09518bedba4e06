use quorate_base::error::{Error, Result};

use crate::host::Fields;
use crate::system::program::{Program, ask};
use crate::system::shared::operand;
use crate::{Diff, HostFile, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static TIMEZONE: Module =
    Module::new("timezone", &[Parameter::text("name").required()], |call| Box::pin(run(call))).partial();

const SURVEY: &str = r#"
[ ! -f "/usr/share/zoneinfo/$1" ] || printf '\0known\0'
[ ! -d /run/systemd/system ] || ! command -v timedatectl >/dev/null || printf '\0systemd\0'
if [ ! -L /etc/localtime ] && cmp -s /etc/localtime "/usr/share/zoneinfo/$1"; then printf '\0copied\0'; fi
printf '\0link\0'
readlink /etc/localtime || :"#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let name = operand(call, "name")?;
    let printed = ask(call, SURVEY, &[name]).await?;
    let found = Fields::parse(&printed);
    if !found.has("known") {
        return Err(Error::failed(format!("the time zone \"{name}\" is not in /usr/share/zoneinfo")));
    }
    let link = found.line("link").unwrap_or_default();
    let before = link.split_once("zoneinfo/").map_or("", |(_, zone)| zone);
    if before == name || found.has("copied") {
        return Ok(ModuleResult::new(false));
    }
    let set = match found.has("systemd") {
        true => Program::new("timedatectl").words(["set-timezone", name]),
        false => Program::new("ln").words(["-sfn", &format!("/usr/share/zoneinfo/{name}"), "/etc/localtime"]),
    };
    set.change(call).await?;
    // Debian keeps the name there too, and tzdata's next upgrade would go back to it.
    let copy = HostFile::read(call, "/etc/timezone").await?;
    if copy.exists() {
        copy.save(call, format!("{name}\n").as_bytes(), &Save::default()).await?;
    }
    let diffs = Vec::from_iter(call.diff.then(|| Diff::text("timezone", format!("{before}\n"), format!("{name}\n"))));
    Ok(ModuleResult { diffs, ..ModuleResult::new(true) })
}
