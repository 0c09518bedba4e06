//! `file`.

pub mod link;
mod shared;
mod times;

use quorate_base::error::{Error, Result};

use crate::host::{Attributes, Content, HostFile, directory, tree};
use crate::{Module, ModuleContext, ModuleResult, Parameter};
use shared::{inspect, settle, state_of, transition};
use times::Times;

const PARAMETERS: &[Parameter] = &[
    Parameter::path("path").required().aliases(&["dest", "name"]),
    Parameter::text("state").choices(&["absent", "directory", "file", "hard", "link", "touch"]),
    Parameter::path("src"),
    Parameter::flag("recurse"),
    Parameter::flag("force"),
    Parameter::flag("follow").default("yes"),
    Parameter::text("modification_time"),
    Parameter::text("modification_time_format").default(times::DEFAULT_FORMAT),
    Parameter::text("access_time"),
    Parameter::text("access_time_format").default(times::DEFAULT_FORMAT),
];

pub static FILE: Module = Module::new("file", PARAMETERS, |call| Box::pin(run(call))).probing_first().file_attributes();

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let path = call.parameters.required("path")?;
    let recurse = call.parameters.flag("recurse");
    let state = match call.parameters.text("state") {
        Some(state) => state,
        None => match HostFile::inspect(call, path, false, Content::Ignore).await?.status {
            Some(status) => status.state(),
            None if recurse => "directory",
            None => "file",
        },
    };
    if recurse && state != "directory" {
        return Err(Error::input("recurse option requires state to be 'directory'"));
    }
    let src = call.parameters.text("src").filter(|src| !src.is_empty());
    match (state, src) {
        ("link", _) => link::symbolic(call, src, path).await,
        ("hard", _) => link::hard(call, src, path).await,
        (_, Some(_)) => Err(Error::input("src option requires state to be 'link' or 'hard'")),
        ("absent", _) => remove(call, path).await,
        ("directory", _) => ensure_directory(call, path).await,
        ("touch", _) => touch(call, path).await,
        _ => existing_file(call, path).await,
    }
}

async fn remove(call: &ModuleContext, path: &str) -> Result<ModuleResult> {
    let done = |outcome: ModuleResult| outcome.with("path", path).with("state", "absent");
    if path.is_empty() {
        return Ok(done(ModuleResult::new(false)));
    }
    let Some(status) = HostFile::inspect(call, path, false, Content::Ignore).await?.status else {
        return Ok(done(ModuleResult::new(false)));
    };
    let name = path.trim_end_matches('/');
    if name.is_empty() {
        return Err(Error::failed("refusing to remove the root directory"));
    }
    // With the slash, rm would empty the directory that the link leads to, and leave the link.
    if name != path && HostFile::inspect(call, name, false, Content::Ignore).await?.link.is_some() {
        return Err(Error::failed(format!("{name} is a symbolic link")).hint("to remove the link, drop the last slash"));
    }
    if !call.check {
        call.script("exec rm -rf -- \"$1\"", &[path]).await?.checked()?;
    }
    Ok(done(transition(call, path, status.state(), "absent")))
}

async fn existing_file(call: &ModuleContext, path: &str) -> Result<ModuleResult> {
    let file = inspect(call, path).await?;
    let state = state_of(file.status.as_ref());
    if !["file", "hard"].contains(&state) {
        let failure = ModuleResult::failure(format!("file ({}) is {state}, cannot continue", file.path));
        return Ok(failure.with("path", &file.path).with("state", state).describing(file.status.as_ref()));
    }
    let (outcome, status) = settle(call, &file, &Times::requested(call, "preserve")?).await?;
    Ok(outcome.with("path", &file.path).describing(status.as_ref()))
}

async fn ensure_directory(call: &ModuleContext, path: &str) -> Result<ModuleResult> {
    let times = Times::requested(call, "preserve")?;
    let attributes = Attributes::requested(call)?;
    let found = inspect(call, path).await?;
    let path = &found.path;
    let (outcome, status) = match &found.status {
        None => {
            directory::create(call, path, &attributes).await?;
            let status = if call.check { None } else { settle(call, &inspect(call, path).await?, &times).await?.1 };
            (transition(call, path, "absent", "directory"), status)
        }
        Some(status) if status.is_directory() => {
            let (mut outcome, status) = settle(call, &found, &times).await?;
            if call.parameters.flag("recurse") {
                if !attributes.is_empty() {
                    outcome.absorb(tree::adjust_below(call, path, &attributes, call.parameters.flag("follow")).await?);
                }
                outcome.changed |= times.apply(call, path, true).await?;
            }
            (outcome, status)
        }
        Some(status) => {
            (ModuleResult::failure(format!("{path} already exists as a {}", status.state())), found.status.clone())
        }
    };
    Ok(outcome.with("path", path).describing(status.as_ref()))
}

async fn touch(call: &ModuleContext, path: &str) -> Result<ModuleResult> {
    let times = Times::requested(call, "now")?;
    let mut file = inspect(call, path).await?;
    let mut outcome = ModuleResult::new(false);
    if !file.exists() {
        outcome = transition(call, path, "absent", "touch");
        if !call.check {
            // An unknown owner fails here, before the file is made.
            Attributes::requested(call)?.with_numeric_ids(call).await?;
            let created = call.script("exec touch -- \"$1\"", &[&file.path]).await?.checked();
            created.map_err(|error| error.within("Error, could not touch target"))?;
            file = inspect(call, path).await?;
        }
    }
    let (settled, status) = settle(call, &file, &times).await?;
    outcome.absorb(settled);
    Ok(outcome.with("dest", path).describing(file.link.or(status).as_ref()))
}
