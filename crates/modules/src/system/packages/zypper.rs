use itertools::Itertools;
use quorate_base::error::{Error, Result};

use crate::call::{lossy, words};
use crate::system::program::{Program, ask};
use crate::system::shared::{echo, wants_absent};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static ZYPPER: Module = Module::new("zypper", PARAMETERS, |call| Box::pin(run(call))).partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::list("name").required().aliases(&["pkg"]),
    Parameter::text("state").default("present").choices(STATES),
    Parameter::text("type").default("package").choices(TYPES),
    Parameter::flag("update_cache").aliases(&["refresh"]),
    Parameter::flag("disable_gpg_check"),
    Parameter::flag("auto_import_keys"),
    Parameter::flag("disable_recommends").default("yes"),
    Parameter::flag("force"),
    Parameter::flag("force_resolution"),
    Parameter::flag("oldpackage"),
    Parameter::flag("replacefiles"),
    Parameter::flag("allow_vendor_change"),
    Parameter::flag("clean_deps"),
    Parameter::flag("skip_post_errors"),
    Parameter::text("extra_args").default(""),
    Parameter::text("extra_args_precommand").default(""),
];

const STATES: &[&str] = &["present", "installed", "latest", "absent", "removed", "dist-upgrade"];
const TYPES: &[&str] = &["package", "patch", "pattern", "product", "srcpackage", "application"];

/// Each switch, with the commands that take it.
const SWITCHES: [(&str, &str, &[&str]); 7] = [
    ("disable_recommends", "--no-recommends", &["install", "update", "patch", "dist-upgrade"]),
    ("force", "--force", &["install"]),
    ("force_resolution", "--force-resolution", &["install", "update", "patch", "dist-upgrade"]),
    ("oldpackage", "--oldpackage", &["install"]),
    ("replacefiles", "--replacefiles", &["install", "update", "patch", "dist-upgrade"]),
    ("allow_vendor_change", "--allow-vendor-change", &["dist-upgrade"]),
    ("clean_deps", "--clean-deps", &["remove"]),
];

/// zypper's exit statuses that are no failure.
const REBOOT_NEEDED: i32 = 102;
const RUN_AGAIN: i32 = 103;
const REPOSITORY_SKIPPED: i32 = 106;
/// A package was installed, and one of its scripts failed.
const SCRIPT_FAILED: i32 = 107;

const INSTALLED: &str = r#"for name; do ! rpm -q --quiet --whatprovides -- "$name" || printf '%s\n' "$name"; done"#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (parameters, state) = (&call.parameters, call.parameters.required("state")?);
    let names =
        parameters.texts("name").iter().map(|name| name.trim().to_owned()).filter(|it| !it.is_empty()).collect_vec();
    let command = match (state, names == ["*"]) {
        ("dist-upgrade", true) => "dist-upgrade",
        ("latest", true) if parameters.text("type") == Some("patch") => "patch",
        ("latest", true) => "update",
        ("dist-upgrade", false) => return Err(Error::input("dist-upgrade is only for the name *")),
        ("absent" | "removed", true) => return Err(Error::input("the name * would remove every package")),
        ("absent" | "removed", false) => "remove",
        _ => "install",
    };
    if parameters.flag("update_cache") {
        zypper(call)?.words(["refresh"]).change(call).await?;
    }
    let unchanged = echo(call, ModuleResult::new(false), &["name", "state", "update_cache"]);
    let takes_names = matches!(command, "install" | "remove");
    let names = if takes_names { unsettled(call, names).await? } else { Vec::new() };
    if takes_names && names.is_empty() {
        return Ok(unchanged.with("rc", 0));
    }
    let has_version = names.iter().any(|name| name.contains(['=', '<', '>']));
    let is_on = |name| parameters.flag(name) || (name == "oldpackage" && has_version);
    let switches = SWITCHES.into_iter().filter(|(name, _, commands)| is_on(name) && commands.contains(&command));
    let program = zypper(call)?
        .words([command])
        .option("--type", parameters.text("type").filter(|_| !matches!(command, "patch" | "dist-upgrade")))
        .switch("--auto-agree-with-licenses", command != "remove")
        .switch("--dry-run", call.check)
        .words(switches.map(|(_, switch, _)| switch))
        .words(words(parameters.required("extra_args")?)?)
        .switch("--", takes_names)
        .words(names);
    let mut output = program.output(call).await?;
    let changed = lossy(&output.stdout).contains("<solvable ");
    if output.status == RUN_AGAIN && !call.check {
        output = program.output(call).await?;
    }
    let outcome = match output.status {
        0 | REBOOT_NEEDED | RUN_AGAIN | REPOSITORY_SKIPPED => unchanged.with("rc", output.status),
        SCRIPT_FAILED if parameters.flag("skip_post_errors") => unchanged.with("rc", output.status),
        _ => return Ok(program.failure(&output).fail(complaint(output.status, &lossy(&output.stdout)))),
    };
    Ok(ModuleResult { changed, ..outcome }.with("cmd", program.command_line().to_vec()))
}

fn complaint(status: i32, xml: &str) -> String {
    let errors = xml.split("<message type=\"error\">").skip(1).filter_map(|rest| rest.split_once("</message>"));
    format!("zypper exited with status {status}: {}", errors.map(|(text, _)| text.trim()).join("\n"))
}

fn zypper(call: &ModuleContext) -> Result<Program> {
    Ok(Program::new("zypper")
        .words(["--quiet", "--non-interactive", "--xmlout"])
        .switch("--no-gpg-checks", call.parameters.flag("disable_gpg_check"))
        .switch("--gpg-auto-import-keys", call.parameters.flag("auto_import_keys"))
        .words(words(call.parameters.required("extra_args_precommand")?)?))
}

/// Leaves out the names that rpm shows to be as wanted, since `install` would upgrade them. A `-` or `~` before a name
/// removes that package in the same transaction.
async fn unsettled(call: &ModuleContext, mut names: Vec<String>) -> Result<Vec<String>> {
    let parameters = &call.parameters;
    if parameters.text("type") != Some("package") || parameters.flag("force") {
        return Ok(names);
    }
    let bare = |name: &str| name.trim_start_matches(['+', '-', '~']).to_owned();
    let all = names.iter().map(|name| bare(name)).collect_vec();
    let installed = lossy(&ask(call, INSTALLED, &all.iter().map(String::as_str).collect_vec()).await?);
    names.retain(|name| match installed.lines().contains(&bare(name).as_str()) {
        _ if name.contains(['=', '<', '>', '*', '?']) || name.ends_with(".rpm") => true,
        is_installed if wants_absent(call) || name.starts_with(['-', '~']) => is_installed,
        is_installed => !is_installed || parameters.text("state") == Some("latest"),
    });
    Ok(names)
}
