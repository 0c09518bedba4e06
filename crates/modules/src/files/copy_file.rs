//! Puts one file on a host, for `copy` and `template`.

use md5::{Digest, Md5};
use quorate_base::error::{Error, Result};

use crate::host::{Attributes, Content, HostFile, Mode, Save, Source, directory, path};
use crate::source::{LocalFile, Payload};
use crate::{ModuleContext, ModuleResult};

/// One file to put on the host.
pub struct Item<'a> {
    pub payload: Payload<'a>,
    /// Its name, should `dest` be a directory.
    pub name: Option<&'a str>,
    /// Its own mode, for `mode: preserve`.
    pub mode: Option<u32>,
}

pub async fn from_here(call: &ModuleContext, file: &LocalFile, dest: &str) -> Result<ModuleResult> {
    place(call, dest, Item { payload: file.payload().await?, name: Some(&file.name()), mode: Some(file.mode) }).await
}

pub async fn from_host_file(call: &ModuleContext, src: &str, file: &HostFile, dest: &str) -> Result<ModuleResult> {
    let status = file.status.as_ref().ok_or_else(|| Error::failed(format!("Source {src} not found")))?;
    let checksum = file.checksum.clone().ok_or_else(|| Error::failed(format!("Source {src} is not a regular file")))?;
    let payload = Payload { source: Source::Remote(&file.path), size: status.size, checksum };
    let item = Item { payload, name: Some(path::file_name(src)), mode: Some(status.mode) };
    Ok(place(call, dest, item).await?.with("src", src))
}

pub async fn place(call: &ModuleContext, dest: &str, item: Item<'_>) -> Result<ModuleResult> {
    let Payload { source, size, checksum } = item.payload;
    if let Some(expected) = call.parameters.text("checksum").filter(|&expected| expected != checksum) {
        let failure = ModuleResult::failure("Copied file does not match the expected checksum. Transfer failed.");
        return Ok(failure.with("checksum", checksum).with("expected_checksum", expected));
    }
    let force = call.parameters.flag("force");
    let content = if force { Content::Compare(size) } else { Content::Ignore };
    let (place, mut file) = destination(call, dest, item.name, content).await?;
    if file.exists() && !force {
        return Ok(ModuleResult::new(false).with("dest", dest));
    }

    let mut save = Save::requested(call)?;
    if save.attributes.mode == Some(Mode::Preserve) {
        save.attributes.mode = item.mode.map(Mode::Bits);
    }
    let (outcome, status) = if file.has_checksum(&checksum) {
        let (outcome, status) = file.adjust(call, &save.attributes).await?;
        (outcome.with("path", &file.path), status)
    } else {
        if !file.has_directory && dest.ends_with('/') {
            directory::create(call, path::parent(&place), &directory_attributes(call)?).await?;
            file.has_directory = true;
        }
        let (outcome, status) = file.replace(call, source, &save).await?;
        if outcome.failed {
            return Ok(outcome.with("checksum", checksum));
        }
        match source {
            Source::Bytes(bytes) => (outcome.with("md5sum", hex::encode(Md5::digest(bytes))), status),
            _ => (outcome, status),
        }
    };
    Ok(outcome.with("dest", &file.path).with("checksum", checksum).describing(status.as_ref()))
}

/// The file that `dest` stands for, which is inside it if it is a directory.
pub async fn destination(
    call: &ModuleContext,
    dest: &str,
    name: Option<&str>,
    content: Content,
) -> Result<(String, HostFile)> {
    let follow = call.parameters.flag("follow");
    if !dest.ends_with('/') {
        let file = HostFile::inspect(call, dest, follow, content).await?;
        if !file.leads_to_directory {
            return Ok((dest.to_owned(), file));
        }
    }
    let inside = path::join(dest, name.ok_or_else(|| Error::failed("can not use content with a dir as dest"))?);
    let file = HostFile::inspect(call, &inside, follow, content).await?;
    Ok((inside, file))
}

/// What the directories that a copy creates are given.
pub fn directory_attributes(call: &ModuleContext) -> Result<Attributes> {
    let mode = call.parameters.value("directory_mode").map(Mode::parse).transpose()?;
    Ok(Attributes { mode, flags: None, ..Attributes::requested(call)? })
}
