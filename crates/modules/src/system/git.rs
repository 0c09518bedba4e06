//! `git`, which keeps a checkout at a branch, tag or commit.

use std::collections::HashMap;

use quorate_base::error::{Error, Result};
use quorate_remote::quote;

use super::program::Program;
use super::shared::operand;
use crate::host::{Content, HostFile, path};
use crate::{Diff, Module, ModuleContext, ModuleResult, Parameter};

pub static GIT: Module = Module::new("git", PARAMETERS, |call| Box::pin(run(call))).partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("repo").required().aliases(&["name"]),
    Parameter::path("dest"),
    Parameter::text("version").default("HEAD"),
    Parameter::text("remote").default("origin"),
    Parameter::text("refspec"),
    Parameter::text("reference"),
    Parameter::integer("depth"),
    Parameter::flag("force"),
    Parameter::flag("clone").default("yes"),
    Parameter::flag("update").default("yes"),
    Parameter::flag("recursive").default("yes"),
    Parameter::flag("single_branch"),
    Parameter::path("executable"),
    Parameter::flag("accept_hostkey"),
    Parameter::flag("accept_newhostkey"),
    Parameter::path("key_file"),
    Parameter::text("ssh_opts"),
];

/// What `version` names in the repository.
struct Version {
    kind: Kind,
    name: String,
    /// As `version` gives it, if that is a commit. It may then be abbreviated.
    commit: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Branch,
    Tag,
    Commit,
}

struct Checkout<'a> {
    call: &'a ModuleContext,
    repository: String,
    directory: &'a str,
    remote: &'a str,
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let directory = if parameters.flag("clone") {
        parameters.required("dest")?
    } else {
        parameters.text("dest").unwrap_or_default()
    };
    let repository = match operand(call, "repo")? {
        // A plain path would make git ignore `depth`.
        local if local.starts_with(['/', '~']) => format!("file://{}", call.expand_path(local).await?),
        url => url.to_owned(),
    };
    let checkout = Checkout { call, repository, directory, remote: operand(call, "remote")? };
    let marker = path::join(directory, ".git");
    let exists = !directory.is_empty() && HostFile::inspect(call, &marker, true, Content::Ignore).await?.exists();
    let mut outcome = if exists { checkout.update().await? } else { checkout.create().await? };
    if call.diff && outcome.changed {
        let line =
            |name| outcome.values.get(name).and_then(|commit| commit.as_str()).map(|commit| format!("{commit}\n"));
        let diff = Diff::text(directory, line("before").unwrap_or_default(), line("after").unwrap_or_default());
        outcome.diffs.push(diff);
    }
    Ok(outcome)
}

impl Checkout<'_> {
    async fn create(&self) -> Result<ModuleResult> {
        let (call, parameters) = (self.call, &self.call.parameters);
        let (version, outcome) = (self.version().await?, ModuleResult::new(true).with("before", ()));
        if call.check || !parameters.flag("clone") {
            return Ok(outcome.with("after", version.commit));
        }
        let is_named = version.kind != Kind::Commit;
        let clone = self.git().words(["clone", "--origin", self.remote]).option("--depth", self.depth(&version));
        let clone = clone.option("--branch", is_named.then_some(&version.name));
        let clone = clone.switch("--single-branch", parameters.flag("single_branch"));
        clone
            .option("--reference", parameters.text("reference"))
            .words(["--", &self.repository, self.directory])
            .run(call)
            .await?;
        if parameters.has("refspec") {
            self.fetch(&version).await?;
        }
        self.switch(&version).await?;
        Ok(outcome.with("after", self.head().await?))
    }

    async fn update(&self) -> Result<ModuleResult> {
        let (call, before) = (self.call, self.head().await?);
        let mut outcome = ModuleResult::new(false).with("before", &before);
        if !call.parameters.flag("update") {
            return Ok(outcome.with("after", before));
        }
        let is_modified = !self.inside(["status", "--porcelain", "--untracked-files=no"]).text(call).await?.is_empty();
        if is_modified && !call.parameters.flag("force") {
            return Ok(
                outcome.fail(format!("Local modifications exist in the destination: {} (force=no).", self.directory))
            );
        }
        let version = self.version().await?;
        let url = self.inside(["config", "--get", &format!("remote.{}.url", self.remote)]).text(call).await?;
        let has_moved = url.trim_start_matches("file://") != self.repository.trim_start_matches("file://");
        if has_moved {
            self.inside(["remote", "set-url", self.remote, &self.repository]).change(call).await?;
        }
        let mut after = version.commit.clone();
        if !call.check {
            self.fetch(&version).await?;
            self.switch(&version).await?;
            after = self.head().await?;
        }
        outcome.changed = is_modified || has_moved || !before.starts_with(&after);
        Ok(outcome.with("after", after).with("remote_url_changed", has_moved))
    }

    async fn version(&self) -> Result<Version> {
        let listed = self.git().words(["ls-remote", "--symref", "--", &self.repository]).text(self.call).await?;
        let lines = listed.lines().filter_map(|line| line.split_once('\t'));
        let default_branch = lines
            .clone()
            .find(|(_, name)| *name == "HEAD")
            .and_then(|(target, _)| target.strip_prefix("ref: refs/heads/"));
        let commits: HashMap<_, _> = lines.map(|(commit, name)| (name, commit)).collect();
        let name = match operand(self.call, "version")? {
            "HEAD" => {
                default_branch.ok_or_else(|| Error::failed("the repository has no default branch: set version"))?
            }
            name => name,
        };
        let candidates = [
            (Kind::Branch, format!("refs/heads/{name}")),
            (Kind::Tag, format!("refs/tags/{name}^{{}}")),
            (Kind::Tag, format!("refs/tags/{name}")),
        ];
        let found = candidates.iter().find_map(|(kind, reference)| Some((*kind, *commits.get(reference.as_str())?)));
        let (kind, commit) = found.unwrap_or((Kind::Commit, name));
        Ok(Version { kind, name: name.to_owned(), commit: commit.to_owned() })
    }

    /// A shallow copy might lack a commit that no branch or `refspec` leads to.
    fn depth(&self, version: &Version) -> Option<i64> {
        let parameters = &self.call.parameters;
        parameters
            .integer("depth")
            .filter(|depth| *depth > 0 && (version.kind != Kind::Commit || parameters.has("refspec")))
    }

    async fn fetch(&self, version: &Version) -> Result<()> {
        let (Version { kind, name, .. }, remote, depth) = (version, self.remote, self.depth(version));
        let is_whole = depth.is_none() && !self.call.parameters.flag("single_branch");
        let wanted = match kind {
            Kind::Branch if !is_whole => format!("+refs/heads/{name}:refs/remotes/{remote}/{name}"),
            Kind::Tag if !is_whole => format!("+refs/tags/{name}:refs/tags/{name}"),
            _ => format!("+refs/heads/*:refs/remotes/{remote}/*"),
        };
        let fetch = self.inside(["fetch"]).option("--depth", depth).switch("--tags", is_whole);
        let fetch = fetch.switch("--force", self.call.parameters.flag("force")).words(["--", remote, &wanted]);
        fetch.words(self.call.parameters.text("refspec")).run(self.call).await.map(drop)
    }

    async fn switch(&self, Version { kind, name, .. }: &Version) -> Result<()> {
        let checkout = self.inside(["checkout", "--force"]);
        let checkout = match kind {
            Kind::Branch => checkout.words(["-B", name, &format!("refs/remotes/{}/{name}", self.remote)]),
            _ => checkout.words([name]),
        };
        checkout.words(["--"]).run(self.call).await?;
        if self.call.parameters.flag("recursive") {
            self.inside(["submodule", "sync", "--recursive"]).run(self.call).await?;
            let update = self.inside(["submodule", "update", "--init", "--recursive"]);
            update.switch("--force", self.call.parameters.flag("force")).run(self.call).await?;
        }
        Ok(())
    }

    async fn head(&self) -> Result<String> {
        self.inside(["rev-parse", "HEAD"]).text(self.call).await
    }

    fn inside<const N: usize>(&self, words: [&str; N]) -> Program {
        self.git().words(["-C", self.directory]).words(words)
    }

    fn git(&self) -> Program {
        let parameters = &self.call.parameters;
        let mut options = Vec::from_iter(parameters.text("ssh_opts").map(str::to_owned));
        options.extend(parameters.text("key_file").map(|file| format!("-i {} -o IdentitiesOnly=yes", quote(file))));
        options.extend(parameters.flag("accept_hostkey").then(|| "-o StrictHostKeyChecking=no".to_owned()));
        options.extend(parameters.flag("accept_newhostkey").then(|| "-o StrictHostKeyChecking=accept-new".to_owned()));
        let git = Program::new(parameters.text("executable").unwrap_or("git")).after("export GIT_TERMINAL_PROMPT=0");
        if options.is_empty() {
            return git;
        }
        git.after(&format!(
            "export GIT_SSH_COMMAND=\"${{GIT_SSH_COMMAND:-${{GIT_SSH:-ssh}}}} \"{}",
            quote(&options.join(" "))
        ))
    }
}
