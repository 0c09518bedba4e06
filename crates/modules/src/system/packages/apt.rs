use itertools::Itertools;
use quorate_base::error::{Error, Result};

use super::apt_cache;
use super::apt_selection::{self as selection, AUTOMATIC, INSTALLED, Known, Wanted};
use super::names::names;
use crate::call::{lossy, with_arguments};
use crate::host::Fields;
use crate::system::program::{Program, ask, download};
use crate::system::shared::wants_absent;
use crate::{Diff, Module, ModuleContext, ModuleResult, Parameter};

pub static APT: Module = Module::new("apt", PARAMETERS, |call| Box::pin(run(call))).exclusive(&[&["deb", "name"]]);

const PARAMETERS: &[Parameter] = &[
    Parameter::list("name").aliases(&["package", "pkg"]),
    Parameter::text("state")
        .choices(&["present", "absent", "latest", "build-dep", "fixed", "installed", "removed"])
        .default("present"),
    Parameter::path("deb"),
    Parameter::text("upgrade").choices(&["no", "yes", "safe", "full", "dist"]).default("no"),
    Parameter::flag("update_cache").aliases(&["update-cache"]),
    Parameter::integer("cache_valid_time"),
    apt_cache::RETRIES,
    apt_cache::RETRY_DELAY,
    Parameter::text("default_release").aliases(&["default-release"]),
    Parameter::flag("install_recommends").aliases(&["install-recommends"]),
    Parameter::text("dpkg_options").default("force-confdef,force-confold"),
    Parameter::flag("purge"),
    Parameter::flag("force"),
    Parameter::flag("autoremove"),
    Parameter::flag("autoclean"),
    Parameter::flag("clean"),
    Parameter::flag("only_upgrade"),
    Parameter::flag("fail_on_autoremove"),
    Parameter::flag("allow_unauthenticated").aliases(&["allow-unauthenticated"]),
    Parameter::flag("allow_downgrade").aliases(&["allow-downgrade", "allow_downgrades", "allow-downgrades"]),
    Parameter::flag("allow_change_held_packages"),
    Parameter::integer("policy_rc_d"),
    Parameter::integer("lock_timeout").default("60"),
    // Both hold whatever they say: apt-get is what runs, and nothing has to be installed for it.
    Parameter::flag("force_apt_get"),
    Parameter::flag("auto_install_module_deps"),
];

const SWITCHES: [(&str, &str); 8] = [
    ("purge", "--purge"),
    ("force", "--force-yes"),
    ("autoremove", "--auto-remove"),
    ("only_upgrade", "--only-upgrade"),
    ("fail_on_autoremove", "--no-remove"),
    ("allow_unauthenticated", "--allow-unauthenticated"),
    ("allow_downgrade", "--allow-downgrades"),
    ("allow_change_held_packages", "--allow-change-held-packages"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let (state, names) = (parameters.required("state")?, names(call)?);
    let everything = state == "latest" && names == ["*"];
    let upgrade = parameters.text("upgrade").filter(|upgrade| *upgrade != "no").or(everything.then_some("yes"));
    if upgrade.is_some() && !everything && (!names.is_empty() || parameters.has("deb")) {
        return Err(Error::input("parameters are mutually exclusive: deb|name|upgrade"));
    }
    let wanted = names.iter().filter(|_| !everything).map(|name| Wanted::parse(name)).collect_vec();
    if state == "latest" && wanted.iter().any(Wanted::has_version) {
        return Err(Error::input("version number inconsistent with state=latest"));
    }

    let valid_time = parameters.integer("cache_valid_time").unwrap_or_default();
    let clock = if valid_time > 0 { "printf '\\0now\\0'; date +%s" } else { "" };
    let printed = ask(
        call,
        &[clock, apt_cache::LAST_UPDATE, AUTOMATIC, INSTALLED].concat(),
        &wanted.iter().map(|one| one.name.as_str()).collect_vec(),
    )
    .await?;
    let fields = Fields::parse(&printed);
    let before = apt_cache::time(&fields, "updated");
    let is_stale = if valid_time > 0 {
        before + (valid_time as f64) < apt_cache::time(&fields, "now")
    } else {
        parameters.flag("update_cache")
    };
    let after = if is_stale && !call.check { apt_cache::update(call).await? } else { before };
    let updated = is_stale && (call.check || after != before);
    let with_cache =
        |outcome: ModuleResult| outcome.with("cache_updated", updated).with("cache_update_time", after as i64);

    if parameters.flag("clean") {
        Program::new("apt-get").words(["clean"]).change(call).await?;
    }
    let known = Known::list(&fields);
    match (upgrade, parameters.text("deb")) {
        (Some("dist" | "full"), _) => apt_get(call, &["dist-upgrade"], &[]).await,
        (Some(_), _) => apt_get(call, &["upgrade", "--with-new-pkgs"], &[]).await,
        (_, Some(source)) => install_file(call, source).await,
        _ if state == "fixed" => {
            apt_get(call, &["install", "--fix-broken"], &selection::to_install(call, &wanted, &known, false).await?)
                .await
                .map(with_cache)
        }
        _ if wanted.is_empty() && parameters.flag("autoclean") => apt_get(call, &["autoclean"], &[]).await,
        _ if wanted.is_empty() && parameters.flag("autoremove") => apt_get(call, &["autoremove"], &[]).await,
        _ if wanted.is_empty() => Ok(with_cache(ModuleResult::new(updated || parameters.flag("clean")))),
        _ if wants_absent(call) => act_on(call, "remove", &selection::to_remove(call, &wanted, &known).await?).await,
        _ if state == "build-dep" => act_on(call, "build-dep", &names).await.map(with_cache),
        _ => {
            let packages = selection::to_install(call, &wanted, &known, state == "latest").await?;
            selection::mark_as_wanted(call, &wanted, &fields).await?;
            act_on(call, "install", &packages).await.map(with_cache)
        }
    }
}

async fn act_on(call: &ModuleContext, command: &str, packages: &[String]) -> Result<ModuleResult> {
    if packages.is_empty() { Ok(ModuleResult::new(false)) } else { apt_get(call, &[command], packages).await }
}

async fn apt_get(call: &ModuleContext, command: &[&str], packages: &[String]) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let mut program = Program::new("apt-get")
        .after("export DEBIAN_FRONTEND=noninteractive DEBIAN_PRIORITY=critical")
        .words(["-q", "-y"]);
    if let Some(answer) = parameters.integer("policy_rc_d").filter(|_| !call.check) {
        program = program.after(&with_arguments(include_str!("policy_rc_d.sh"), &[&answer.to_string()]));
    }
    for option in parameters.required("dpkg_options")?.split(',').filter(|option| !option.is_empty()) {
        program = program.option("-o", Some(format!("Dpkg::Options::=--{}", option.trim())));
    }
    let switches = SWITCHES.into_iter().filter(|(name, _)| parameters.flag(name) && command != ["autoclean"]);
    let program = program
        .words(switches.map(|(_, switch)| switch))
        .option("-o", parameters.integer("lock_timeout").map(|seconds| format!("DPkg::Lock::Timeout={seconds}")))
        .option(
            "-o",
            parameters.optional_flag("install_recommends").map(|wanted| format!("APT::Install-Recommends={wanted}")),
        )
        .option("-t", parameters.text("default_release").filter(|release| !release.is_empty()))
        .switch("--simulate", call.check)
        .words(command.iter().copied().chain(["--"]))
        .words(packages);
    let output = program.output(call).await?;
    if !output.success() {
        return Ok(program.failure(&output));
    }
    let said = lossy(&output.stdout);
    let mut outcome = ModuleResult::new(did_something(&said));
    if call.diff && outcome.changed {
        let plan = said
            .lines()
            .skip_while(|line| !line.starts_with("The following"))
            .take_while_inclusive(|line| !is_summary(line));
        outcome.diffs.push(Diff::Note(plan.collect_vec().join("\n")));
    }
    Ok(outcome.with("stdout", said).with("stderr", lossy(&output.stderr)))
}

fn is_summary(line: &str) -> bool {
    line.contains(" upgraded, ") && line.contains(" to remove")
}

fn did_something(said: &str) -> bool {
    let is_action = |line: &str| {
        (is_summary(line) && !line.starts_with("0 upgraded, 0 newly installed, 0 to remove"))
            || line.starts_with("Del ")
    };
    said.lines().any(|line| is_action(line) || line.starts_with("Setting up "))
}

async fn install_file(call: &ModuleContext, source: &str) -> Result<ModuleResult> {
    if !matches!(call.parameters.text("state"), Some("present" | "installed")) {
        return Err(Error::input("deb only supports state=present"));
    }
    if !source.contains("://") {
        // apt-get tells a file from a package by the way that its name starts.
        return install_local(call, &if source.starts_with('/') { source.to_owned() } else { format!("./{source}") })
            .await;
    }
    let file = lossy(Program::new("mktemp").words(["--suffix=.deb"]).run(call).await?.stdout.trim_ascii());
    let outcome = async {
        download(call, source, &file).await?;
        install_local(call, &file).await
    }
    .await;
    Program::new("rm").words(["-f", "--", &file]).run(call).await?;
    outcome
}

async fn install_local(call: &ModuleContext, file: &str) -> Result<ModuleResult> {
    let described = Program::new("dpkg-deb")
        .words(["-W", "--showformat=${Package}:${Architecture} ${Version}", file])
        .run(call)
        .await?;
    let described = lossy(&described.stdout);
    let (name, version) = described.split_once(' ').ok_or_else(|| Error::failed(format!("{file} is not a package")))?;
    if let Some(installed) = Known::ask(call, &[name]).await?.into_iter().find(|known| known.is_installed) {
        if installed.version == version {
            return Ok(ModuleResult::new(false));
        }
        let may_downgrade = call.parameters.flag("force") || call.parameters.flag("allow_downgrade");
        if !may_downgrade && selection::is_at_least(call, &installed.version, version).await? {
            return Err(Error::failed("A later version is already installed"));
        }
    }
    apt_get(call, &["install"], &[file.to_owned()]).await
}
