use quorate_base::error::{Error, Result};

use crate::call::lossy;
use crate::host::Content;
use crate::system::program::Program;
use crate::system::shared::operand;
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter};

pub static ALTERNATIVES: Module = Module::new("alternatives", PARAMETERS, |call| Box::pin(run(call))).partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    Parameter::path("path").required(),
    Parameter::path("link"),
    Parameter::integer("priority"),
    Parameter::text("state").choices(&["present", "selected", "auto", "absent"]).default("selected"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (name, path, state) = (operand(call, "name")?, operand(call, "path")?, call.parameters.required("state")?);
    let tool = |words: &[&str]| Program::new("update-alternatives").words(words.iter().copied());
    // Debian's and Red Hat's tools agree on these parts of what they display. Both fail on a name that is new.
    let shown = lossy(&tool(&["--display", name]).output(call).await?.stdout);
    let after = |start: &str| shown.lines().find_map(|line| line.trim().strip_prefix(start));
    let priority = after(&format!("{path} - ")).and_then(|rest| rest.rsplit(' ').next()?.parse::<i64>().ok());
    let is_manual =
        shown.lines().next().is_some_and(|first| first.ends_with("manual mode") || first.ends_with("manual."));

    let mut commands = Vec::new();
    let wanted = call.parameters.integer("priority").or(priority).unwrap_or(50);
    if state == "absent" {
        commands.extend(priority.map(|_| tool(&["--remove", name, path])));
    } else if priority != Some(wanted) {
        if !HostFile::inspect(call, path, true, Content::Ignore).await?.exists() {
            return Err(Error::failed(format!("Specified path {path} does not exist")));
        }
        let link = call.parameters.text("link").or(after(&format!("link {name} is ")));
        let link = link.ok_or_else(|| Error::input("`link` is needed to install the alternative"))?;
        commands.push(tool(&["--install", link, name, path, &wanted.to_string()]));
    }
    if state == "selected" && after("link currently points to ") != Some(path) {
        commands.push(tool(&["--set", name, path]));
    } else if state == "auto" && is_manual {
        commands.push(tool(&["--auto", name]));
    }
    for command in &commands {
        command.change(call).await?;
    }
    Ok(ModuleResult::new(!commands.is_empty()))
}
