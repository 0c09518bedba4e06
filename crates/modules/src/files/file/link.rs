//! `file` with `state: link` and `state: hard`.

use quorate_base::error::{Error, Result};
use serde_json::json;

use super::Times;
use super::shared::{inspect, settle, state_of, transition};
use crate::call::with_arguments;
use crate::host::attributes::property_diff;
use crate::host::{Attributes, Content, Fields, HostFile, STATUS_FUNCTIONS, Status, path};
use crate::{ModuleContext, ModuleResult};

const SYMBOLIC: &str = "-s";
const HARD: &str = "-P";

/// What is now at the place of a symbolic link.
struct ExistingPath {
    status: Option<Status>,
    leads_to: Option<String>,
    is_empty_directory: bool,
    source_exists: bool,
}

impl ExistingPath {
    async fn inspect(call: &ModuleContext, src: &str, dest: &str) -> Result<Self> {
        let script = format!("{STATUS_FUNCTIONS}{}", include_str!("link.sh"));
        let output =
            call.probe(&with_arguments(&script, &[dest, &path::join(path::parent(dest), src)])).await?.checked()?;
        let fields = Fields::parse(&output.stdout);
        Ok(Self {
            status: fields.status("status"),
            leads_to: fields.line("target"),
            is_empty_directory: fields.has("empty"),
            source_exists: fields.has("source_exists"),
        })
    }

    async fn link(&self, call: &ModuleContext, src: &str, dest: &str, force: bool) -> Result<ModuleResult> {
        let outcome = match (&self.leads_to, state_of(self.status.as_ref())) {
            (Some(current), _) if current == src => return Ok(ModuleResult::new(false)),
            (Some(current), _) => {
                let diff = call.diff.then(|| property_diff(dest, [("src", json!(current), json!(src))]));
                ModuleResult { diffs: Vec::from_iter(diff), ..ModuleResult::new(true) }
            }
            (None, state) if state != "absent" && !force => {
                return Ok(ModuleResult::failure(format!("refusing to convert from {state} to symlink for {dest}")));
            }
            (None, "directory") if !self.is_empty_directory => {
                return Ok(ModuleResult::failure(format!("the directory {dest} is not empty, refusing to convert it")));
            }
            (None, state) => transition(call, dest, state, "link"),
        };
        relink(call, SYMBOLIC, src, dest).await?;
        Ok(outcome)
    }
}

async fn relink(call: &ModuleContext, kind: &str, src: &str, dest: &str) -> Result<()> {
    if !call.check {
        let linked = call.script(include_str!("relink.sh"), &[kind, src, dest, path::parent(dest)]).await?.checked();
        linked.map_err(|error| error.within("Error while linking"))?;
    }
    Ok(())
}

pub async fn symbolic(call: &ModuleContext, src: Option<&str>, dest: &str) -> Result<ModuleResult> {
    let (force, times) = (call.parameters.flag("force"), Times::requested(call, "preserve")?);
    let place = ExistingPath::inspect(call, src.unwrap_or_default(), dest).await?;
    let Some(src) = src.or(place.leads_to.as_deref()) else {
        return Err(Error::input("src is required for creating new symlinks"));
    };
    let mut outcome = if place.source_exists || force {
        place.link(call, src, dest, force).await?
    } else {
        let source = path::join(path::parent(dest), src);
        ModuleResult::failure(format!(
            "src file does not exist, use 'force=yes' if you really want to create the link: {source}"
        ))
    };
    if outcome.failed {
        return Ok(outcome.with("path", dest).describing(place.status.as_ref()));
    }

    let mut status = place.status.clone();
    let has_more_to_set = !Attributes::requested(call)?.is_empty() || !times.is_empty();
    if has_more_to_set || outcome.changed {
        let file = inspect(call, dest).await?;
        if has_more_to_set && !file.exists() && !call.check {
            let warning = "Cannot set fs attributes on a non-existent symlink target. follow should be set to False";
            outcome.warnings.push(format!("{warning} to avoid this."));
        }
        let (settled, after) = settle(call, &file, &times).await?;
        outcome.absorb(settled);
        status = if call.parameters.flag("follow") { file.link.or(after) } else { after };
    }
    Ok(outcome.with("dest", dest).with("src", src).describing(status.as_ref()))
}

/// A link that is part of a tree being copied.
pub async fn copy(call: &ModuleContext, src: &str, dest: &str) -> Result<ModuleResult> {
    let mut outcome = ExistingPath::inspect(call, src, dest).await?.link(call, src, dest, true).await?;
    if !outcome.failed {
        let link = HostFile::inspect(call, dest, false, Content::Ignore).await?;
        outcome.absorb(link.adjust(call, &Attributes::requested(call)?).await?.0);
    }
    Ok(outcome)
}

pub async fn hard(call: &ModuleContext, src: Option<&str>, dest: &str) -> Result<ModuleResult> {
    let (force, times) = (call.parameters.flag("force"), Times::requested(call, "preserve")?);
    let mut dest = dest.to_owned();
    let mut found = HostFile::inspect(call, &dest, false, Content::Ignore).await?;
    if let Some(src) = src.filter(|_| found.leads_to_directory) {
        dest = path::join(&dest, path::file_name(src));
        found = HostFile::inspect(call, &dest, false, Content::Ignore).await?;
    }
    let state = state_of(found.status.as_ref());
    let mut outcome = ModuleResult::new(false);
    if let Some(src) = src {
        let fail = |message: &str| {
            Ok(ModuleResult::failure(message).with("dest", &dest).with("src", src).describing(found.status.as_ref()))
        };
        let source = HostFile::inspect(call, src, true, Content::Ignore).await?;
        let Some(wanted) = &source.status else { return fail("src does not exist") };
        if !found.status.as_ref().is_some_and(|status| status.is_same_file(wanted)) {
            match state {
                "hard" if !force => return fail("Cannot link, different hard link exists at destination"),
                "file" | "directory" if !force => return fail(&format!("Cannot link, {state} exists at destination")),
                _ => relink(call, HARD, &source.path, &dest).await?,
            }
            outcome = transition(call, &dest, state, "hard");
            found = HostFile::inspect(call, &dest, false, Content::Ignore).await?;
        }
    } else if state != "hard" {
        return Err(Error::input("src is required for creating new hardlinks"));
    }
    let (settled, status) = settle(call, &found, &times).await?;
    outcome.absorb(settled);
    Ok(outcome.with("dest", &dest).with("src", src).describing(status.as_ref()))
}
