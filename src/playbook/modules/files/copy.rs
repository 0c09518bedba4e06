//! `copy`, and the placing of one file, which `template` shares.

use md5::{Digest, Md5};
use minijinja::value::ValueKind;

use super::copy_tree;
use crate::error::{Error, Result};
use crate::inventory::Value;
use crate::playbook::modules::host::{Attributes, Content, HostFile, Mode, Save, Source, directory, path};
use crate::playbook::modules::source::{LocalFile, Payload};
use crate::playbook::modules::{Module, ModuleContext, ModuleResult, Parameter};
use crate::template;

const PARAMETERS: &[Parameter] = &[
    Parameter::text("src"),
    Parameter::raw("content"),
    Parameter::path("dest").required(),
    Parameter::flag("backup"),
    Parameter::text("checksum"),
    Parameter::flag("decrypt").default("yes"),
    Parameter::mode("directory_mode"),
    Parameter::flag("follow"),
    Parameter::flag("force").aliases(&["thirsty"]).default("yes"),
    Parameter::flag("local_follow").default("yes"),
    Parameter::flag("remote_src"),
    Parameter::text("validate"),
];

pub static COPY: Module = Module::new("copy", PARAMETERS, |call| Box::pin(run(call)))
    .file_attributes()
    .one_of(&[&["src", "content"]])
    .exclusive(&[&["src", "content"]]);

/// One file to put on the host.
pub struct Item<'a> {
    pub payload: Payload<'a>,
    /// Its name, should `dest` be a directory.
    pub name: Option<&'a str>,
    /// Its own mode, for `mode: preserve`.
    pub mode: Option<u32>,
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let dest = call.parameters.required("dest")?;
    if let Some(content) = call.parameters.value("content") {
        let bytes = content_bytes(content);
        return place(call, dest, Item { payload: Payload::of(&bytes), name: None, mode: None }).await;
    }
    let src = call.parameters.required("src")?;
    if src.is_empty() {
        return Err(Error::input("src (or content) is required"));
    }
    if call.parameters.flag("remote_src") {
        return from_host(call, &call.expand_path(src).await?, dest).await;
    }
    let found = call.scope.find_file("files", src)?;
    if found.is_dir() {
        return copy_tree::from_here(call, &found, src.ends_with('/'), dest).await;
    }
    from_here(call, &LocalFile::open(call, &found)?, dest).await
}

fn content_bytes(content: &Value) -> Vec<u8> {
    match content.kind() {
        ValueKind::Bytes => content.as_bytes().unwrap_or_default().to_vec(),
        ValueKind::Map | ValueKind::Seq | ValueKind::Iterable => template::to_json(content, None, false).into_bytes(),
        _ => template::text(content).into_bytes(),
    }
}

pub async fn from_here(call: &ModuleContext, file: &LocalFile, dest: &str) -> Result<ModuleResult> {
    place(call, dest, Item { payload: file.payload().await?, name: Some(&file.name()), mode: Some(file.mode) }).await
}

async fn from_host(call: &ModuleContext, src: &str, dest: &str) -> Result<ModuleResult> {
    let file = HostFile::inspect(call, src, true, Content::Checksum).await?;
    match file.leads_to_directory {
        true => copy_tree::from_host(call, src, dest).await,
        false => from_host_file(call, src, &file, dest).await,
    }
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
async fn destination(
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
