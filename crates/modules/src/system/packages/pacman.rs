use itertools::Itertools;
use quorate_base::error::Result;

use super::names::{PACKAGE_STATE, names};
use crate::call::{lossy, words};
use crate::system::program::Program;
use crate::system::shared::wants_absent;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static PACMAN: Module = Module::new("pacman", PARAMETERS, |call| Box::pin(run(call)))
    .one_of(&[&["name", "update_cache", "upgrade"]])
    .exclusive(&[&["name", "upgrade"]])
    .partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::list("name").aliases(&["package", "pkg"]),
    PACKAGE_STATE,
    Parameter::flag("force"),
    Parameter::flag("remove_nosave"),
    Parameter::text("executable").default("pacman"),
    Parameter::text("extra_args").default(""),
    Parameter::flag("update_cache"),
    Parameter::text("update_cache_extra_args").default(""),
    Parameter::flag("upgrade"),
    Parameter::text("upgrade_extra_args").default(""),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (parameters, names) = (&call.parameters, names(call)?);
    let extra = |name| words(parameters.required(name)?);
    let mut outcome = ModuleResult::new(false);
    if parameters.flag("update_cache") {
        let is_updated = refresh(call, extra("update_cache_extra_args")?).await?;
        outcome = ModuleResult::new(is_updated && !parameters.has("name") && !parameters.flag("upgrade"));
        outcome = outcome.with("cache_updated", is_updated);
    }
    // Each transaction with the packages that it is for.
    let mut transactions = Vec::new();
    if parameters.flag("upgrade") {
        let command = pacman(call, &["--sync", "--sysupgrade"])?.words(extra("upgrade_extra_args")?);
        transactions.push((command, outdated(call).await?));
    } else if wants_absent(call) {
        let installed = lines(call, &["--query", "--quiet"], &[]).await?;
        let members = lines(call, &["--query", "--groups", "--quiet"], &names).await?;
        let leaving =
            names.iter().filter(|name| installed.contains(name)).cloned().chain(members).unique().collect_vec();
        let command = pacman(call, &["--remove"])?.switch("--nosave", parameters.flag("remove_nosave"));
        let command = command.words(["--nodeps"; 2].into_iter().filter(|_| parameters.flag("force")));
        transactions.push((command.words(extra("extra_args")?).words(&leaving), leaving));
    } else {
        let (files, names): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| name.contains(".pkg.tar"));
        for (operation, wanted) in
            [("--sync", needed(call, &names).await?), ("--upgrade", new_files(call, files).await?)]
        {
            let command = pacman(call, &[operation, "--needed"])?.words(extra("extra_args")?).words(&wanted);
            transactions.push((command, wanted));
        }
    }
    let mut packages = Vec::new();
    for (command, targets) in transactions.into_iter().filter(|(_, targets)| !targets.is_empty()) {
        let command = command.words(["--noconfirm"]).words([if call.check { "--print" } else { "--noprogressbar" }]);
        let output = command.output(call).await?;
        if !output.success() {
            return Ok(ModuleResult { changed: outcome.changed, ..command.failure(&output) });
        }
        outcome = ModuleResult { changed: true, ..outcome }.with_output(&output);
        packages.extend(targets);
    }
    Ok(outcome.with("packages", packages))
}

fn pacman(call: &ModuleContext, options: &[&str]) -> Result<Program> {
    Ok(Program::new(call.parameters.required("executable")?).words(options.iter().copied()))
}

/// What a query prints. pacman exits with 1 or 127 when it has nothing, or not everything, that was asked for.
async fn lines(call: &ModuleContext, options: &[&str], names: &[String]) -> Result<Vec<String>> {
    if names.is_empty() && options.iter().any(|option| matches!(*option, "--groups" | "--deptest")) {
        return Ok(Vec::new());
    }
    let query = pacman(call, options)?.words(names);
    let output = query.run_accepting(call, |output| output.status != 127 || !output.stdout.is_empty()).await?;
    Ok(lossy(&output.stdout).lines().map(str::to_owned).collect())
}

async fn refresh(call: &ModuleContext, extra: Vec<String>) -> Result<bool> {
    let (force, before) = (call.parameters.flag("force"), lines(call, &["--sync", "--list"], &[]).await?);
    pacman(call, &["--sync", "--refresh"])?.switch("--refresh", force).words(extra).change(call).await?;
    Ok(call.check || force || before != lines(call, &["--sync", "--list"], &[]).await?)
}

async fn outdated(call: &ModuleContext) -> Result<Vec<String>> {
    let listed = lines(call, &["--query", "--upgrades"], &[]).await?;
    let unheld = listed.iter().filter(|line| !line.ends_with("[ignored]"));
    Ok(unheld.filter_map(|line| line.split(' ').next()).map(str::to_owned).collect())
}

/// The packages to install or upgrade, with each group replaced by its members.
async fn needed(call: &ModuleContext, names: &[String]) -> Result<Vec<String>> {
    let groups = lines(call, &["--sync", "--groups"], names).await?;
    let members = groups.iter().filter_map(|line| line.split_once(' ')).into_group_map();
    let expand = |name: &String| {
        members.get(name.as_str()).map_or(vec![name.clone()], |it| it.iter().map(|it| it.to_string()).collect())
    };
    let names = names.iter().flat_map(expand).unique().collect_vec();
    // A name may have its repository before it, as in `extra/nginx`.
    let bare = names.iter().map(|name| name.rsplit('/').next().unwrap_or(name).to_owned()).collect_vec();
    let mut lacking = lines(call, &["--deptest"], &bare).await?;
    if call.parameters.text("state") == Some("latest") {
        lacking.extend(outdated(call).await?);
    }
    Ok(names.into_iter().zip(bare).filter(|(_, bare)| lacking.contains(bare)).map(|(name, _)| name).collect())
}

/// The package files and URLs that are not installed. Under `latest`, another version does not count.
async fn new_files(call: &ModuleContext, files: Vec<String>) -> Result<Vec<String>> {
    let format = if call.parameters.text("state") == Some("latest") { "%n=%v" } else { "%n" };
    let mut new = Vec::new();
    for file in files {
        let describe = pacman(call, &["--upgrade", "--nodeps", "--nodeps", "--print-format", format, &file])?;
        let package = describe.text(call).await?.lines().next_back().unwrap_or_default().to_owned();
        if !lines(call, &["--deptest"], &[package]).await?.is_empty() {
            new.push(file);
        }
    }
    Ok(new)
}
