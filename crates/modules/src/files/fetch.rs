//! `fetch` and `slurp`, which bring a file from the host.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_base::error::{Error, Result};
use quorate_base::path::expand_home;

use crate::call::unreadable;
use crate::host::{Content, HostFile, path};
use crate::source::checksum;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static SLURP: Module =
    Module::new("slurp", &[Parameter::path("src").required().aliases(&["path"])], |call| Box::pin(slurp(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::path("src").required(),
    Parameter::text("dest").required(),
    Parameter::flag("flat"),
    Parameter::flag("fail_on_missing").default("yes"),
    Parameter::flag("validate_checksum").aliases(&["validate_md5"]).default("yes"),
    // Ansible takes these, and does nothing with them.
    Parameter::raw("mode"),
    Parameter::raw("owner"),
    Parameter::raw("group"),
    Parameter::raw("force"),
];

pub static FETCH: Module = Module::new("fetch", PARAMETERS, |call| Box::pin(fetch(call))).without_check_mode();

async fn slurp(call: &ModuleContext) -> Result<ModuleResult> {
    let src = call.parameters.required("src")?;
    let file = HostFile::read(call, src).await?;
    let content = match file.content {
        Some(content) => content,
        None if file.leads_to_directory => {
            return Err(Error::failed(format!("Source is a directory and must be a file: {src}")));
        }
        None if file.exists() => call.script("exec cat <\"$1\"", &[src]).await?.checked()?.stdout,
        None => return Err(Error::failed(format!("File not found: {src}"))),
    };
    Ok(ModuleResult::new(false)
        .with("content", BASE64_STANDARD.encode(content))
        .with("source", src)
        .with("encoding", "base64"))
}

async fn fetch(call: &ModuleContext) -> Result<ModuleResult> {
    let src = call.parameters.required("src")?;
    let file = HostFile::inspect(call, src, true, Content::Checksum).await?;
    let Some(remote_checksum) = &file.checksum else {
        let cause = match file.exists() {
            true => "the remote file is not a regular file, not transferring",
            false => "the remote file does not exist, not transferring",
        };
        return Ok(match call.parameters.flag("fail_on_missing") {
            true => ModuleResult::failure(format!("{cause}: {src}")),
            false => ModuleResult::new(false).with("msg", format!("{cause}, ignored")).with("file", src),
        });
    };
    let dest = destination(call, src)?;
    let outcome = ModuleResult::new(false).with("file", src).with("dest", dest.to_string_lossy());
    if dest.is_file() && checksum(&dest).await? == *remote_checksum {
        return Ok(outcome.with("checksum", remote_checksum));
    }

    let directory = dest.parent().unwrap_or(Path::new("/"));
    std::fs::create_dir_all(directory).map_err(unreadable(directory))?;
    let mut builder = tempfile::Builder::new();
    let staged = builder.permissions(Permissions::from_mode(0o666)).tempfile_in(directory);
    let (sink, staged) = staged.map_err(unreadable(directory))?.into_parts();
    if let Ok(existing) = dest.metadata() {
        sink.set_permissions(existing.permissions()).map_err(unreadable(&dest))?;
    }
    let script = format!("exec cat <{}", quorate_remote::quote(&file.path));
    call.shell()?.download(&call.in_environment(&script)?, tokio::fs::File::from_std(sink)).await?;
    let received = checksum(&staged).await?;
    let outcome = outcome.with("checksum", &received).with("remote_checksum", remote_checksum);
    if received != *remote_checksum && call.parameters.flag("validate_checksum") {
        return Ok(outcome.fail("checksum mismatch"));
    }
    let resolved = dest.canonicalize().unwrap_or(dest);
    staged.persist(&resolved).map_err(|failure| unreadable(&resolved)(failure.error))?;
    Ok(ModuleResult { changed: true, ..outcome })
}

fn destination(call: &ModuleContext, src: &str) -> Result<PathBuf> {
    let dest = call.parameters.required("dest")?;
    let playbook_directory = call.templar.variable("playbook_dir", &call.scope)?;
    let base = Path::new(playbook_directory.as_ref().and_then(|it| it.as_str()).unwrap_or(".")).join(expand_home(dest));
    let below = match (call.parameters.flag("flat"), dest.ends_with('/')) {
        (false, _) => format!("{}/{src}", call.host),
        (true, true) => path::file_name(src).to_owned(),
        (true, false) if base.is_dir() => {
            return Err(Error::input("dest is an existing directory, use a trailing slash to fetch src into it"));
        }
        (true, false) => return Ok(base),
    };
    // The name may come from the host, which must not choose where on this machine we write.
    let mut inside = PathBuf::new();
    for component in Path::new(&below).components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir if inside.components().count() > 1 => drop(inside.pop()),
            Component::ParentDir => return Err(Error::failed(format!("{src} would be written outside {dest}"))),
            _ => {}
        }
    }
    Ok(base.join(inside))
}
