//! `copy`.

use minijinja::value::ValueKind;
use quorate_base::effects;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_template as template;

use super::copy_file::{Item, from_here, from_host_file, place};
use super::copy_tree;
use crate::host::{Content, HostFile};
use crate::source::{LocalFile, Payload};
use crate::{Behaviour, Module, ModuleContext, ModuleResult, Parameter};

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
    .probing_first()
    .behaving(Behaviour { content_parameter: Some("content"), ..Behaviour::USUAL })
    .file_attributes()
    .one_of(&[&["src", "content"]])
    .exclusive(&[&["src", "content"]]);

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
        effects::permit()?;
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

async fn from_host(call: &ModuleContext, src: &str, dest: &str) -> Result<ModuleResult> {
    let file = HostFile::inspect(call, src, true, Content::Checksum).await?;
    match file.leads_to_directory {
        true => copy_tree::from_host(call, src, dest).await,
        false => from_host_file(call, src, &file, dest).await,
    }
}
