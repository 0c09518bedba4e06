use itertools::Itertools;
use quorate_base::error::Result;

use super::names::{PACKAGE_STATE, names};
use crate::call::lossy;
use crate::system::program::Program;
use crate::system::shared::wants_absent;
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter};

pub static APK: Module = Module::new("apk", PARAMETERS, |call| Box::pin(run(call)))
    .one_of(&[&["name", "update_cache", "upgrade"]])
    .exclusive(&[&["name", "upgrade"]]);

const PARAMETERS: &[Parameter] = &[
    Parameter::list("name"),
    PACKAGE_STATE,
    Parameter::flag("update_cache"),
    Parameter::flag("upgrade"),
    Parameter::flag("available"),
    Parameter::flag("no_cache"),
    Parameter::list("repository"),
    Parameter::text("world").default("/etc/apk/world"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (parameters, mut names) = (&call.parameters, names(call)?);
    if parameters.flag("update_cache") {
        apk(call, "update").change(call).await?;
        if names.is_empty() && !parameters.flag("upgrade") {
            return Ok(ModuleResult::new(true).with("msg", "updated repository indexes"));
        }
    }
    // The world file lists what was asked for. A package that is there only as a dependency could go with it.
    let world = HostFile::read(call, parameters.required("world")?).await?;
    let world = world.text()?.split_whitespace().collect_vec();
    let is_asked_for = |name: &String| {
        world.iter().any(|entry| entry == name || entry.split(['@', '=', '<', '>', '~']).next() == Some(name))
    };
    let adds_to_world = !wants_absent(call) && !names.iter().all(is_asked_for);
    let command = if parameters.flag("upgrade") {
        apk(call, "upgrade").switch("--available", parameters.flag("available"))
    } else if wants_absent(call) {
        let installed = apk(call, "info").text(call).await?;
        names.retain(|name| installed.lines().contains(&name.as_str()));
        apk(call, "del").words(["--purge"])
    } else if parameters.text("state") == Some("latest") {
        apk(call, "add").words(["--upgrade"])
    } else {
        names.retain(|name| !is_asked_for(name));
        apk(call, "add")
    };
    if names.is_empty() && !parameters.flag("upgrade") {
        return Ok(ModuleResult::new(false).with("packages", names));
    }
    let command = command.switch("--simulate", call.check).words(names);
    let output = command.output(call).await?;
    if !output.success() {
        return Ok(command.failure(&output));
    }
    let packages = touched(&lossy(&output.stdout));
    Ok(ModuleResult::new(adds_to_world || !packages.is_empty()).with("packages", packages).with_output(&output))
}

fn apk(call: &ModuleContext, command: &str) -> Program {
    let repositories = call.parameters.texts("repository");
    Program::new("apk")
        .words([command])
        .switch("--no-cache", call.parameters.flag("no_cache"))
        .words(repositories.iter().flat_map(|repository| ["--repository", repository]))
        .option("--repositories-file", (!repositories.is_empty()).then_some("/dev/null"))
}

/// The packages in lines such as `( 1/12) Installing curl (8.5.0-r0)`.
fn touched(printed: &str) -> Vec<String> {
    let package = |line: &str| Some(line.strip_prefix('(')?.split_once(") ")?.1.split(' ').nth(1)?.to_owned());
    printed.lines().filter_map(package).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_numbered_lines_name_packages() {
        let printed =
            "fetch x\n( 9/10) Installing curl (8.5.0-r0)\n(10/10) Upgrading a (1 -> 2)\nOK: 9 MiB in 20 packages\n";
        assert_eq!(touched(printed), ["curl", "a"]);
    }
}
