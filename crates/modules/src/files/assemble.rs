//! `assemble`, which joins the files of a directory into one.

use quorate_base::error::{Error, Result};
use quorate_template as template;

use super::copy_file::{Item, place};
use crate::call::{lossy, unreadable};
use crate::host::{HostFile, path};
use crate::source::{LocalFile, Payload};
use crate::text::is_match;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::text("src").required(),
    Parameter::path("dest").required(),
    Parameter::flag("backup"),
    Parameter::flag("decrypt").default("yes"),
    Parameter::text("delimiter"),
    Parameter::flag("ignore_hidden"),
    Parameter::text("regexp"),
    Parameter::flag("remote_src").default("yes"),
    Parameter::text("validate"),
];

pub static ASSEMBLE: Module = Module::new("assemble", PARAMETERS, |call| Box::pin(run(call))).file_attributes();

const LIST: &str = r#"
[ -d "$1" ] || { printf 'Source (%s) is not a directory\n' "$1" >&2; exit 1; }
for file in "$1"/* "$1"/.*; do [ ! -f "$file" ] || printf '%s\0' "${file##*/}"; done"#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let src = call.parameters.required("src")?;
    let mut fragments = Vec::new();
    if call.parameters.flag("remote_src") {
        let directory = call.expand_path(src).await?;
        let listed = lossy(&call.script(LIST, &[&directory]).await?.checked()?.stdout);
        for name in chosen(call, listed.split_terminator('\0').map(str::to_owned).collect())? {
            let file = HostFile::read(call, &path::join(&directory, &name)).await?;
            fragments.push(file.content.ok_or_else(|| Error::failed(format!("cannot read {}", file.path)))?);
        }
    } else {
        let directory = call.scope.find_file("files", src)?;
        let entries = directory.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let files = entries.map_err(unreadable(&directory))?.into_iter().filter(|entry| entry.path().is_file());
        for name in chosen(call, files.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())? {
            fragments.push(LocalFile::open(call, &directory.join(name))?.bytes()?.into_owned());
        }
    }
    let content = joined(&fragments, call.parameters.text("delimiter").unwrap_or_default());
    let mut forcing = call.clone();
    forcing.parameters.set("force", true);
    let item = Item { payload: Payload::of(&content), name: None, mode: None };
    Ok(place(&forcing, call.parameters.required("dest")?, item).await?.with("src", src))
}

fn chosen(call: &ModuleContext, mut names: Vec<String>) -> Result<Vec<String>> {
    let pattern = call.parameters.text("regexp").map(template::regex).transpose()?;
    names.retain(|name| !(call.parameters.flag("ignore_hidden") && name.starts_with('.')));
    names.sort();
    let mut matching = Vec::new();
    for name in names {
        if pattern.as_ref().map_or(Ok(true), |pattern| is_match(pattern, &name))? {
            matching.push(name);
        }
    }
    Ok(matching)
}

/// Each fragment and each delimiter starts on a line of its own.
fn joined(fragments: &[Vec<u8>], delimiter: &str) -> Vec<u8> {
    let mut delimiter = delimiter.replace(r"\n", "\n").replace(r"\t", "\t");
    if !delimiter.is_empty() && !delimiter.ends_with('\n') {
        delimiter.push('\n');
    }
    let mut content = fragments.first().cloned().unwrap_or_default();
    for (before, fragment) in fragments.iter().zip(fragments.iter().skip(1)) {
        content.extend((!before.ends_with(b"\n")).then_some(b'\n'));
        content.extend(delimiter.as_bytes().iter().chain(fragment));
    }
    content
}
