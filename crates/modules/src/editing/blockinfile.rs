//! `blockinfile`.

use quorate_base::error::Result;
use quorate_template::regex;

use super::shared::{does_not_exist, is_a_directory, join, save, text_of};
use crate::host::HostFile;
use crate::text::{is_match, match_failed};
use crate::{Module, ModuleContext, ModuleResult, Parameter, Parameters};

const PARAMETERS: &[Parameter] = &[
    Parameter::path("path").required().aliases(&["dest", "destfile", "name"]),
    Parameter::text("state").choices(&["absent", "present"]).default("present"),
    Parameter::text("block").aliases(&["content"]).default(""),
    Parameter::text("marker").default("# {mark} ANSIBLE MANAGED BLOCK"),
    Parameter::text("marker_begin").default("BEGIN"),
    Parameter::text("marker_end").default("END"),
    Parameter::text("insertafter"),
    Parameter::text("insertbefore"),
    Parameter::flag("append_newline"),
    Parameter::flag("prepend_newline"),
    Parameter::flag("create"),
    Parameter::flag("backup"),
    Parameter::text("validate"),
];

pub static BLOCKINFILE: Module = Module::new("blockinfile", PARAMETERS, |call| Box::pin(run(call)))
    .probing_first()
    .file_attributes()
    .exclusive(&[&["insertbefore", "insertafter"]]);

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let path = parameters.required("path")?;
    let present = parameters.text("state") == Some("present");
    let file = HostFile::read(call, path).await?;
    if file.leads_to_directory {
        return Ok(is_a_directory(path));
    } else if !file.exists() && !parameters.flag("create") {
        return Ok(does_not_exist("Path", path));
    } else if !file.exists() && !present {
        return Ok(ModuleResult::new(false).with("msg", format!("File {path} not present")));
    }
    let block = if present { parameters.required("block")? } else { "" };
    let message = match block {
        _ if !file.exists() => "File created",
        "" => "Block removed",
        _ => "Block inserted",
    };
    save(call, &file, &edit(parameters, block, &text_of(&file))?, message).await
}

/// An empty block is removed with its markers.
fn edit(parameters: &Parameters, block: &str, text: &str) -> Result<String> {
    let template = parameters.required("marker")?;
    let marker = |name| parameters.required(name).map(|mark| template.replace("{mark}", mark) + "\n");
    let (begin, end) = (marker("marker_begin")?, marker("marker_end")?);
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    // The end marker may be the last line, and have lost its newline to an editor.
    let last = |marker: &str| lines.iter().rposition(|&line| line == marker || line == &marker[..marker.len() - 1]);
    let index = match last(&begin).zip(last(&end)) {
        Some((first, second)) => {
            lines.drain(first.min(second)..=first.max(second));
            first.min(second)
        }
        None => place(parameters, &lines, text)?,
    };
    if block.is_empty() {
        return Ok(lines.concat());
    }
    let mut inserted = vec![begin.as_str(), block, end.as_str()];
    if parameters.flag("prepend_newline") && index > 0 && lines[index - 1] != "\n" {
        inserted.insert(0, "\n");
    }
    if parameters.flag("append_newline") && lines.get(index).is_some_and(|&next| next != "\n") {
        inserted.push("\n");
    }
    lines.splice(index..index, inserted);
    Ok(join(&lines))
}

/// The number of the line before which a new block goes.
fn place(parameters: &Parameters, lines: &[&str], text: &str) -> Result<usize> {
    let (source, after) = match (parameters.text("insertafter"), parameters.text("insertbefore")) {
        (_, Some("BOF")) => return Ok(0),
        (Some("EOF"), _) | (None, None) => return Ok(lines.len()),
        (Some(after), _) => (after, true),
        (_, Some(before)) => (before, false),
    };
    let pattern = regex(source)?;
    let flags = source.strip_prefix("(?").map(|rest| rest.split_once(')').unwrap_or_default().0).unwrap_or_default();
    let mut found = None;
    if flags.contains('m') && flags.chars().all(|flag| flag.is_ascii_lowercase()) {
        // A multi-line pattern is sought in the whole text, and its first match counts.
        let offset = pattern.find(text).map_err(match_failed)?.map(|it| if after { it.end() } else { it.start() });
        found = offset.map(|offset| text[..offset].matches('\n').count());
    } else {
        for (index, line) in lines.iter().enumerate() {
            found = if is_match(&pattern, line)? { Some(index) } else { found };
        }
    }
    Ok(found.map_or(lines.len(), |index| lines.len().min(index + usize::from(after))))
}
