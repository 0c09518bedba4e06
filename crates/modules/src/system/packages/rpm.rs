//! `yum` and `dnf`, which take the same parameters and use whichever of the two the host has.

use std::collections::BTreeSet;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_remote::Output;

use super::names::names;
use crate::call::lossy;
use crate::host::Fields;
use crate::system::program::{Program, ask};
use crate::system::shared::wants_absent;
use crate::text::glob_regex;
use crate::{Diff, Module, ModuleContext, ModuleResult, Parameter};

pub static YUM: Module = Module::new("yum", PARAMETERS, |call| Box::pin(run(call, "yum")));
pub static DNF: Module = Module::new("dnf", PARAMETERS, |call| Box::pin(run(call, "dnf"))).aliases(&["dnf5"]);

const PARAMETERS: &[Parameter] = &[
    Parameter::list("name").aliases(&["pkg"]),
    Parameter::text("state").choices(&["present", "installed", "latest", "absent", "removed"]),
    Parameter::flag("update_cache").aliases(&["expire-cache"]),
    Parameter::text("use_backend").choices(&["auto", "yum", "yum4", "dnf", "dnf4", "dnf5"]),
    Parameter::flag("update_only"),
    Parameter::flag("autoremove"),
    Parameter::flag("allow_downgrade"),
    Parameter::flag("install_weak_deps"),
    Parameter::flag("sslverify").aliases(&["validate_certs"]),
    Parameter::list("enablerepo"),
    Parameter::list("disablerepo"),
    Parameter::list("enable_plugin"),
    Parameter::list("disable_plugin"),
    Parameter::list("exclude"),
    Parameter::list("disable_excludes"),
    Parameter::text("conf_file"),
    Parameter::text("releasever"),
    Parameter::flag("disable_gpg_check"),
    Parameter::flag("skip_broken"),
    Parameter::flag("security"),
    Parameter::flag("bugfix"),
    Parameter::flag("cacheonly"),
    Parameter::flag("allowerasing"),
    Parameter::flag("nobest"),
    Parameter::flag("best"),
];

const SWITCHES: [(&str, &str); 4] =
    [("disable_gpg_check", "--nogpgcheck"), ("cacheonly", "--cacheonly"), ("nobest", "--nobest"), ("best", "--best")];

/// dnf5 takes these only after one of the commands listed. Its predecessors take them with any.
const COMMAND_SWITCHES: [(&str, &str, &[&str]); 3] = [
    ("security", "--security", &["install", "update"]),
    ("bugfix", "--bugfix", &["install", "update"]),
    ("allowerasing", "--allowerasing", &["install", "update", "downgrade"]),
];

/// The forms of a package's name that yum and dnf match a pattern against.
const NAME_FORMS: &str = "%{NAME} %{NAME}.%{ARCH} %{NAME}-%{VERSION} %{NAME}-%{VERSION}-%{RELEASE} \
    %{NAME}-%{VERSION}-%{RELEASE}.%{ARCH} %{NAME}-%{EPOCHNUM}:%{VERSION}-%{RELEASE}.%{ARCH} \
    %{EPOCHNUM}:%{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}\\n";

/// Repositories are disabled first, so that `disablerepo: "*"` leaves those that are enabled by name.
const LISTS: [(&str, &str); 5] = [
    ("disablerepo", "--disablerepo"),
    ("enablerepo", "--enablerepo"),
    ("disable_plugin", "--disableplugin"),
    ("enable_plugin", "--enableplugin"),
    ("exclude", "--exclude"),
];

/// A command of the package manager, and its packages.
type Transaction = (&'static str, Vec<String>);

async fn run(call: &ModuleContext, module: &str) -> Result<ModuleResult> {
    let preferred = match call.parameters.text("use_backend") {
        None | Some("auto") => module,
        Some("yum4" | "dnf4") => "dnf",
        Some(backend) => backend,
    };
    let Survey { manager, installed, missing } = Survey::take(call, preferred, names(call)?).await?;
    if call.parameters.flag("update_cache") {
        program(call, &manager, None, "clean").words(["expire-cache"]).change(call).await?;
        program(call, &manager, Some("-y"), "makecache").change(call).await?;
    }
    let mut results = Vec::new();
    for (command, names) in transactions(call, installed, missing) {
        let Some(names) = narrow(call, &manager, command, names).await? else { continue };
        if let Some(failure) = carry_out(call, &manager, command, &names, &mut results).await? {
            return Ok(ModuleResult { changed: !results.is_empty(), ..failure.with("results", results) });
        }
    }
    let mut outcome = ModuleResult::new(!results.is_empty());
    outcome.diffs.extend((call.diff && outcome.changed).then(|| Diff::Note(results.join("\n"))));
    let message = if outcome.changed { "" } else { "Nothing to do" };
    Ok(outcome.with("msg", message).with("rc", 0).with("results", results))
}

struct Manager {
    program: String,
    /// Where dnf5 is the default, `dnf` and `yum` are links to it.
    is_dnf5: bool,
}

struct Survey {
    manager: Manager,
    installed: Vec<String>,
    missing: Vec<String>,
}

impl Survey {
    async fn take(call: &ModuleContext, preferred: &str, names: Vec<String>) -> Result<Self> {
        let arguments = [preferred].into_iter().chain(names.iter().map(String::as_str)).collect_vec();
        let printed = ask(call, include_str!("rpm.sh"), &arguments).await?;
        let fields = Fields::parse(&printed);
        let program = fields.line("manager").filter(|program| !program.is_empty());
        let program = program.ok_or_else(|| Error::failed("the host has neither dnf nor yum"))?;
        let manager = Manager { program, is_dnf5: fields.has("dnf5") };
        let matched = installed_patterns(call, &names).await?;
        let (installed, missing) = names
            .into_iter()
            .partition(|name| fields.has("all") || fields.has(&format!("installed {name}")) || matched.contains(name));
        Ok(Self { manager, installed, missing })
    }
}

/// The patterns that match an installed package. `install` would upgrade those packages, which `present` must not do.
async fn installed_patterns(call: &ModuleContext, names: &[String]) -> Result<Vec<String>> {
    let patterns = names.iter().filter(|name| name.contains(['*', '?', '[']) && !name.starts_with('@')).collect_vec();
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let listing = lossy(&Program::new("rpm").words(["-qa", "--qf", NAME_FORMS]).run(call).await?.stdout);
    let mut matched = Vec::new();
    for pattern in patterns {
        let regex = glob_regex(pattern)?;
        let is_match = listing.split_whitespace().any(|form| regex.is_match(form).unwrap_or(false));
        matched.extend(is_match.then(|| pattern.clone()));
    }
    Ok(matched)
}

fn transactions(call: &ModuleContext, installed: Vec<String>, missing: Vec<String>) -> Vec<Transaction> {
    let parameters = &call.parameters;
    let is_latest = parameters.text("state") == Some("latest");
    if is_latest && installed.iter().chain(&missing).eq(["*"]) {
        return vec![("update", Vec::new())];
    }
    let mut transactions = if wants_absent(call) {
        // rpm cannot answer for groups.
        let unsure = missing.into_iter().filter(|name| name.starts_with('@'));
        vec![("remove", installed.into_iter().chain(unsure).collect())]
    } else if is_latest && parameters.flag("update_only") {
        vec![("update", installed)]
    } else if is_latest {
        vec![("install", missing), ("update", installed)]
    } else if parameters.flag("allow_downgrade") {
        vec![("install", missing.clone()), ("downgrade", missing)]
    } else {
        vec![("install", missing)]
    };
    transactions.retain(|(_, names)| !names.is_empty());
    transactions.extend(parameters.flag("autoremove").then(|| ("autoremove", Vec::new())));
    transactions
}

/// `answer` is the option that answers the manager's questions.
fn program(call: &ModuleContext, manager: &Manager, answer: Option<&str>, command: &str) -> Program {
    let parameters = &call.parameters;
    let lists = LISTS
        .into_iter()
        .map(|(name, option)| (option, parameters.texts(name).iter().map(|item| item.trim()).join(",")));
    let settings =
        ["install_weak_deps", "sslverify"].into_iter().filter_map(|name| Some((name, parameters.optional_flag(name)?)));
    let takes = |(name, _, commands): &(&str, &str, &[&str])| parameters.flag(name) && commands.contains(&command);
    Program::new(&manager.program)
        .words(dialect_options(call, manager))
        .words(SWITCHES.into_iter().filter(|(name, _)| parameters.flag(name)).map(|(_, switch)| switch))
        .words(lists.filter(|(_, items)| !items.is_empty()).map(|(option, items)| format!("{option}={items}")))
        .words(settings.map(|(name, on)| format!("--setopt={name}={}", u8::from(on))))
        .option("-c", parameters.text("conf_file"))
        .option("--releasever", parameters.text("releasever"))
        // Left to itself, dnf also removes whatever only the removed packages needed.
        .words([format!("--setopt=clean_requirements_on_remove={}", u8::from(parameters.flag("autoremove")))])
        // yum 3 succeeds if any one of the names exists.
        .switch("--setopt=skip_missing_names_on_install=0", manager.program == "yum" && !manager.is_dnf5)
        .words(answer)
        .words([command])
        .words(COMMAND_SWITCHES.into_iter().filter(takes).map(|(_, switch, _)| switch))
}

/// The options that dnf5 has only as settings.
fn dialect_options(call: &ModuleContext, manager: &Manager) -> Vec<String> {
    let mut options = Vec::new();
    if call.parameters.flag("skip_broken") {
        // dnf's option also passes over names that no repository has, which is a second setting in dnf5.
        let dnf5 = ["--setopt=skip_broken=1", "--setopt=skip_unavailable=1"];
        options.extend(if manager.is_dnf5 { &dnf5[..] } else { &["--skip-broken"] }.iter().map(ToString::to_string));
    }
    let repositories = call.parameters.texts("disable_excludes");
    let mut names = repositories.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).peekable();
    options.extend(names.peek().is_some().then(|| match manager.is_dnf5 {
        true => format!("--setopt=disable_excludes={}", names.map(|it| if it == "all" { "*" } else { it }).join(",")),
        false => format!("--disableexcludes={}", names.join(",")),
    }));
    options
}

/// Settles what the two managers do differently about an older version: dnf's `install` downgrades unasked, and
/// yum's never does. `None` if that leaves nothing to do.
async fn narrow(
    call: &ModuleContext,
    manager: &Manager,
    command: &str,
    names: Vec<String>,
) -> Result<Option<Vec<String>>> {
    let mut kept = Vec::new();
    match command {
        "downgrade" if call.check => {}
        "downgrade" => {
            kept = Survey::take(call, &manager.program, names).await?.missing;
            kept.retain(|name| !name.contains(['@', '*', '?']));
        }
        "install" if !call.parameters.flag("allow_downgrade") => {
            for name in names {
                let may_name_version = name.ends_with(".rpm")
                    || name.contains(['=', '<'])
                    || name.split('-').skip(1).any(starts_with_digit);
                let rehearsal = program(call, manager, Some("--assumeno"), command).words([&name]);
                if !may_name_version || !has_heading(&rehearsal.output(call).await?, "Downgrading:") {
                    kept.push(name);
                }
            }
        }
        _ => return Ok(Some(names)),
    }
    Ok(Some(kept).filter(|kept| !kept.is_empty()))
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

fn has_heading(output: &Output, heading: &str) -> bool {
    lossy(&output.stdout).lines().any(|line| line.starts_with(heading))
}

/// Adds what changed to `results`, and gives the failed task if the package manager failed.
async fn carry_out(
    call: &ModuleContext,
    manager: &Manager,
    command: &str,
    names: &[String],
    results: &mut Vec<String>,
) -> Result<Option<ModuleResult>> {
    let program = program(call, manager, Some(if call.check { "--assumeno" } else { "-y" }), command).words(names);
    let before = all_installed(call).await?;
    let output = program.output(call).await?;
    if call.check && has_heading(&output, "Transaction Summary") {
        results.push(format!("Would {command}: {}", names.join(" ")));
        return Ok(None);
    }
    let after = all_installed(call).await?;
    results.extend(after.difference(&before).map(|package| format!("Installed: {package}")));
    results.extend(before.difference(&after).map(|package| format!("Removed: {package}")));
    Ok((!output.success()).then(|| program.failure(&output)))
}

/// Without signing keys, which rpm lists as packages.
async fn all_installed(call: &ModuleContext) -> Result<BTreeSet<String>> {
    let listing = lossy(&Program::new("rpm").words(["-qa"]).run(call).await?.stdout);
    Ok(listing.lines().filter(|package| !package.starts_with("gpg-pubkey-")).map(str::to_owned).collect())
}
