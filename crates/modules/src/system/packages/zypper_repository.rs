use std::collections::HashMap;

use itertools::Itertools;
use quorate_base::error::{Error, Result};

use crate::call::lossy;
use crate::system::program::{Program, download};
use crate::system::shared::{STATE, wants_absent};
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter};

pub static ZYPPER_REPOSITORY: Module =
    Module::new("zypper_repository", PARAMETERS, |call| Box::pin(run(call))).one_of(&[&["name", "repo"]]);

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name"),
    Parameter::text("repo"),
    STATE,
    Parameter::text("description"),
    Parameter::flag("disable_gpg_check"),
    Parameter::flag("autorefresh").aliases(&["refresh"]).default("yes"),
    Parameter::flag("enabled").default("yes"),
    Parameter::integer("priority"),
    Parameter::flag("overwrite_multiple"),
    Parameter::flag("auto_import_keys"),
    Parameter::flag("runrefresh"),
];

/// zypper's exit status when it has no repository to list.
const NO_REPOSITORIES: i32 = 6;

/// A section of a `.repo` file.
struct Repository {
    alias: String,
    settings: HashMap<String, String>,
}

impl Repository {
    fn parse_all(text: &str) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        for line in text.lines().map(str::trim) {
            if let Some(alias) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                all.push(Self { alias: alias.to_owned(), settings: HashMap::new() });
            } else if let (Some(last), Some((key, value))) = (all.last_mut(), line.split_once('=')) {
                last.settings.insert(key.trim().to_owned(), value.trim().to_owned());
            }
        }
        all
    }

    /// zypper leaves out a setting that has its default, and writes a folder's URL in its own way.
    fn get(&self, key: &str) -> &str {
        let given = self.settings.get(key).map(String::as_str);
        match key {
            "name" => given.unwrap_or(&self.alias),
            "priority" => given.unwrap_or("99"),
            "baseurl" => {
                let url = given.unwrap_or_default().trim_end_matches('/');
                ["dir://", "dir:", "file://", "file:"].iter().find_map(|scheme| url.strip_prefix(scheme)).unwrap_or(url)
            }
            _ => given.unwrap_or("1"),
        }
    }

    fn add_command(&self) -> Program {
        let choose = |key, on, off| [if self.get(key) == "1" { on } else { off }];
        zypper()
            .words(["addrepo", "--check"])
            .option("--name", self.settings.get("name"))
            .option("--priority", self.settings.get("priority"))
            .words(choose("enabled", "--enable", "--disable"))
            .words(choose("autorefresh", "--refresh", "--no-refresh"))
            .words(choose("gpgcheck", "--gpgcheck", "--no-gpgcheck"))
            .words(["--"])
            .words(self.settings.get("baseurl"))
            .words([&self.alias])
    }
}

fn zypper() -> Program {
    Program::new("zypper").words(["--quiet", "--non-interactive"])
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let imports_keys = parameters.flag("auto_import_keys");
    let refresh = zypper().switch("--gpg-auto-import-keys", imports_keys).words(["refresh", "--force"]);
    if [parameters.text("repo"), parameters.text("name")].contains(&Some("*")) {
        if !parameters.flag("runrefresh") {
            return Err(Error::input("repo: '*' is only for runrefresh"));
        }
        refresh.change(call).await?;
        return Ok(ModuleResult::new(false).with("runrefresh", true));
    }
    let wanted = wanted(call).await?;
    let mut existing = existing(call).await?;
    existing.retain(|old| {
        old.alias == wanted.alias || (parameters.has("repo") && old.get("baseurl") == wanted.get("baseurl"))
    });
    if existing.len() > 1 && !wants_absent(call) && !parameters.flag("overwrite_multiple") {
        let aliases = existing.iter().map(|old| &old.alias).join(" and ");
        return Err(Error::failed(format!("both {aliases} match")).hint("set overwrite_multiple to replace them"));
    }
    let is_same = |old: &Repository| {
        old.alias == wanted.alias && wanted.settings.keys().all(|key| old.get(key) == wanted.get(key))
    };
    let changed =
        if wants_absent(call) { !existing.is_empty() } else { !matches!(&existing[..], [old] if is_same(old)) };
    if changed && !call.check {
        replace(call, &existing, Some(&wanted).filter(|_| !wants_absent(call))).await?;
    }
    if !wants_absent(call)
        && wanted.get("enabled") == "1"
        && (parameters.flag("runrefresh") || (changed && imports_keys))
    {
        refresh.words(["--repo", &wanted.alias]).change(call).await?;
    }
    Ok(ModuleResult::new(changed).with("state", parameters.required("state")?))
}

/// Puts the old repositories back if zypper refuses the new one.
async fn replace(call: &ModuleContext, old: &[Repository], new: Option<&Repository>) -> Result<()> {
    for repository in old {
        zypper().words(["removerepo", "--", &repository.alias]).run(call).await?;
    }
    let Some(new) = new else { return Ok(()) };
    let added = new.add_command().change(call).await;
    for repository in old.iter().filter(|_| added.is_err()) {
        repository.add_command().run(call).await?;
    }
    added
}

async fn existing(call: &ModuleContext) -> Result<Vec<Repository>> {
    let export = zypper().words(["repos", "--export", "-"]);
    let output = export.run_accepting(call, |output| matches!(output.status, 0 | NO_REPOSITORIES)).await?;
    Ok(Repository::parse_all(&lossy(&output.stdout)))
}

async fn wanted(call: &ModuleContext) -> Result<Repository> {
    let parameters = &call.parameters;
    let switch = |is_on: bool| Some(u8::from(is_on).to_string());
    let settings = [
        ("baseurl", parameters.text("repo").map(str::to_owned)),
        ("name", parameters.text("description").map(str::to_owned)),
        ("priority", parameters.integer("priority").map(|priority| priority.to_string())),
        ("enabled", switch(parameters.flag("enabled"))),
        ("autorefresh", switch(parameters.flag("autorefresh"))),
        ("gpgcheck", switch(!parameters.flag("disable_gpg_check"))),
    ];
    let settings = settings.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
    let mut wanted = Repository { alias: parameters.text("name").unwrap_or_default().to_owned(), settings };
    match parameters.text("repo").filter(|source| source.ends_with(".repo")) {
        Some(_) if parameters.has("name") => return Err(Error::input("a .repo file gives the name, so leave it out")),
        Some(source) => {
            let text = match source.contains("://") {
                true => download(call, source, "-").await?,
                false => HostFile::read(call, source).await?.text()?.to_owned(),
            };
            let only =
                Repository::parse_all(&text).into_iter().exactly_one().ok().filter(|it| !it.get("baseurl").is_empty());
            let Repository { alias, settings } =
                only.ok_or_else(|| Error::failed(format!("{source} must have one section, with a baseurl")))?;
            let known = ["baseurl", "name", "enabled", "autorefresh", "gpgcheck"];
            wanted.alias = alias;
            wanted.settings.extend(settings.into_iter().filter(|(key, _)| known.contains(&key.as_str())));
        }
        None if !wants_absent(call) && ["name", "repo"].iter().any(|name| !parameters.has(name)) => {
            return Err(Error::input("a repository needs both name and repo"));
        }
        None => {}
    }
    Ok(wanted)
}
