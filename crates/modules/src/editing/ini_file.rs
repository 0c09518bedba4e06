//! `ini_file`.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::lossless::encode;

use super::shared::{is_a_directory, text_of};
use crate::host::{Content, HostFile, Save, Source};
use crate::{Module, ModuleContext, ModuleResult, Parameter, Parameters};

const PARAMETERS: &[Parameter] = &[
    Parameter::path("path").required().aliases(&["dest"]),
    Parameter::text("section"),
    Parameter::text("option"),
    Parameter::text("value"),
    Parameter::list("values"),
    Parameter::text("state").choices(&["absent", "present"]).default("present"),
    Parameter::flag("exclusive").default("yes"),
    Parameter::flag("no_extra_spaces"),
    Parameter::flag("ignore_spaces"),
    Parameter::flag("allow_no_value"),
    Parameter::flag("modify_inactive_option").default("yes"),
    Parameter::flag("create").default("yes"),
    Parameter::flag("follow"),
    Parameter::flag("backup"),
];

pub static INI_FILE: Module = Module::new("ini_file", PARAMETERS, |call| Box::pin(run(call)))
    .probing_first()
    .file_attributes()
    .exclusive(&[&["value", "values"]]);

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let path = call.parameters.required("path")?;
    let edit = Edit::new(&call.parameters)?;
    let mut file = HostFile::read(call, path).await?;
    if file.leads_to_directory {
        return Ok(is_a_directory(path));
    } else if !file.exists() && !call.parameters.flag("create") {
        return Ok(ModuleResult::failure(format!("Destination {path} does not exist!")).with("rc", 257));
    }
    let text = text_of(&file);
    let (mark, text) = text.strip_prefix('\u{feff}').map_or(("", text.as_str()), |rest| ("\u{feff}", rest));
    let finished = || (!text.is_empty() && !text.ends_with('\n')).then(|| (format!("{text}\n"), "OK"));
    let save = Save { make_directory: true, ..Save::requested(call)? };
    let (outcome, status) = match edit.apply(text).or_else(finished) {
        None => {
            file.adjust(call, &save.attributes).await.map(|(outcome, status)| (outcome.with("msg", "OK"), status))?
        }
        Some((edited, message)) => {
            if file.link.is_some() && !call.parameters.flag("follow") {
                let link = HostFile::inspect(call, path, false, Content::Ignore).await?;
                // The file that takes the link's place is as private as the one it led to.
                file = HostFile { path: link.path, has_directory: true, ..file };
            }
            let (outcome, status) =
                file.replace(call, Source::Bytes(&encode(&format!("{mark}{edited}"))), &save).await?;
            (outcome.with("msg", message), status)
        }
    };
    Ok(outcome.with("path", path).describing(file.link.filter(|_| file.path != path).or(status).as_ref()))
}

struct Edit<'a> {
    parameters: &'a Parameters,
    present: bool,
    section: Option<&'a str>,
    option: Option<&'a str>,
    values: Vec<String>,
}

/// A line that sets the option, or would if it were not a comment.
struct Setting<'a> {
    is_active: bool,
    /// `None` when the name stands alone.
    value: Option<&'a str>,
}

type Message = Option<&'static str>;

impl<'a> Edit<'a> {
    fn new(parameters: &'a Parameters) -> Result<Self> {
        let name = |name| parameters.text(name).filter(|text: &&str| !text.is_empty());
        let present = parameters.text("state") == Some("present");
        let values = parameters.text("value").map(str::to_owned).into_iter().chain(parameters.texts("values"));
        let values: Vec<String> = values.unique().collect();
        if present && values.is_empty() && !parameters.flag("allow_no_value") {
            return Err(Error::input(
                "Parameter 'value(s)' must be defined if state=present and allow_no_value=False.",
            ));
        }
        Ok(Self { parameters, present, section: name("section"), option: name("option"), values })
    }

    /// The new text and what was done, if anything was.
    fn apply(&self, text: &str) -> Option<(String, &'static str)> {
        let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
        match lines.last_mut() {
            Some(last) if !last.ends_with('\n') => last.push('\n'),
            Some(_) => {}
            None => lines.push("\n".to_owned()),
        }
        let start = match self.section {
            Some(section) => lines.iter().position(|line| header(line) == Some(section.trim())).map(|at| at + 1),
            None => Some(0),
        };
        let Some(start) = start else {
            let header = self.section.filter(|_| self.present).map(|section| format!("[{section}]\n"))?;
            let mut body = Vec::new();
            let added = self.option.and_then(|option| self.ensure(option, &mut body));
            let message = if added.is_some() { "section and option added" } else { "only section added" };
            return Some((lines.concat() + &header + &body.concat(), message));
        };
        let end = lines[start..].iter().position(|line| header(line).is_some()).map_or(lines.len(), |at| start + at);
        let mut body = lines[start..end].to_vec();
        let message = match (self.option, self.present) {
            (Some(option), true) => self.ensure(option, &mut body)?,
            (Some(option), false) => self.remove(option, &mut body)?,
            (None, true) => return None,
            (None, false) => {
                let removed = lines.drain(start.saturating_sub(1)..end).count();
                return (removed > 0).then(|| (lines.concat(), "section removed"));
            }
        };
        lines.splice(start..end, body);
        Some((lines.concat(), message))
    }

    fn line(&self, option: &str, value: Option<&str>) -> String {
        match value {
            None => format!("{option}\n"),
            Some(value) if self.parameters.flag("no_extra_spaces") => format!("{option}={value}\n"),
            Some(value) => format!("{option} = {value}\n"),
        }
    }

    /// Lines that already hold a wanted value keep it. The remaining values take over the option's other
    /// lines if it is exclusive, and otherwise go at the end of the section.
    fn ensure(&self, option: &str, body: &mut Vec<String>) -> Message {
        let mut missing: Vec<Option<&str>> = self.values.iter().map(|value| Some(value.as_str())).collect();
        if missing.is_empty() {
            missing.push(None);
        }
        let mut message = None;
        let mut spare = Vec::new();
        for (index, line) in body.iter_mut().enumerate() {
            let may_change = |setting: &Setting| setting.is_active || self.parameters.flag("modify_inactive_option");
            let Some(setting) = setting(option, line).filter(may_change) else { continue };
            let Some(position) = missing.iter().position(|&wanted| wanted == setting.value) else {
                spare.push(index);
                continue;
            };
            let wanted = self.line(option, missing.remove(position));
            if *line != wanted && !(setting.is_active && self.parameters.flag("ignore_spaces")) {
                (*line, message) = (wanted, Some("option changed"));
            }
        }
        if self.parameters.flag("exclusive") && !spare.is_empty() {
            let reused = spare.len().min(missing.len());
            for (&index, value) in spare.iter().zip(missing.drain(..reused)) {
                body[index] = self.line(option, value);
            }
            spare[reused..].iter().rev().for_each(|&index| drop(body.remove(index)));
            message = Some("option changed");
        }
        if !missing.is_empty() {
            let is_content = |line: &String| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']);
            let end = body.iter().rposition(is_content).map_or(0, |last| last + 1);
            body.splice(end..end, missing.into_iter().map(|value| self.line(option, value)));
            message = Some("option added");
        }
        message
    }

    fn remove(&self, option: &str, body: &mut Vec<String>) -> Message {
        let is_named = |value: Option<&str>| self.values.iter().any(|named| Some(named.as_str()) == value);
        let goes =
            |setting: Setting| setting.is_active && (self.parameters.flag("exclusive") || is_named(setting.value));
        let before = body.len();
        body.retain(|line| !setting(option, line).is_some_and(goes));
        (body.len() < before).then_some("option changed")
    }
}

fn header(line: &str) -> Option<&str> {
    Some(line.strip_prefix('[')?.rsplit_once(']')?.0.trim())
}

fn setting<'a>(option: &str, line: &'a str) -> Option<Setting<'a>> {
    let line = line.trim_start().trim_end_matches(['\r', '\n']);
    let uncommented = line.strip_prefix(['#', ';']);
    let value = match uncommented.unwrap_or(line).trim_start().strip_prefix(option)?.trim_start() {
        "" => None,
        rest => Some(rest.strip_prefix('=')?.trim_start()),
    };
    Some(Setting { is_active: uncommented.is_none(), value })
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_inventory::Value;

    const FILE: &str = "top = 1\n[a]\nx = 1\n;y = 2\nz=3\nm = 1\nm = 2\n\n# about b\n[b]\nx = 9\n";

    /// Each case gives the part of [`FILE`] that changes and what it becomes, as community.general 11 has it.
    #[test]
    fn edits_are_those_of_ansible() {
        let cases = [
            ("section=a option=x value=1", "", ""),
            ("section=a option=x value=2", "x = 1", "x = 2"),
            ("section=a option=x allow_no_value=yes", "x = 1", "x"),
            ("section=a option=y value=5", ";y = 2", "y = 5"),
            ("section=a option=y value=5 modify_inactive_option=no", "m = 2\n", "m = 2\ny = 5\n"),
            ("section=a option=z value=3", "z=3", "z = 3"),
            ("section=a option=z value=3 ignore_spaces=yes", "", ""),
            ("section=a option=n value= no_extra_spaces=yes", "m = 2\n", "m = 2\nn=\n"),
            ("section=a option=m value=2", "m = 1\n", ""),
            ("section=a option=m values=2,3,4", "m = 1\nm = 2\n", "m = 3\nm = 2\nm = 4\n"),
            ("section=a option=m value=3 exclusive=no", "m = 2\n", "m = 2\nm = 3\n"),
            ("section=a option=m value=1 state=absent exclusive=no", "m = 1\n", ""),
            ("section=a option=m state=absent", "m = 1\nm = 2\n", ""),
            ("section=b state=absent", "[b]\nx = 9\n", ""),
            ("section=c option=k value=v", "x = 9\n", "x = 9\n[c]\nk = v\n"),
            ("option=other value=2", "top = 1\n", "top = 1\nother = 2\n"),
        ];
        for (task, old, new) in cases {
            let pairs = task.split(' ').chain(["path=f"]).filter_map(|pair| pair.split_once('='));
            let parameters =
                INI_FILE.bind(pairs.map(|(name, value)| (name.into(), Value::from(value))).collect()).unwrap();
            let edit = Edit::new(&parameters).unwrap();
            let edited = edit.apply(FILE).map(|(text, _)| text);
            assert_eq!(edited, (old != new).then(|| FILE.replacen(old, new, 1)), "{task}");
            assert_eq!(edit.apply(edited.as_deref().unwrap_or(FILE)), None, "{task}, again");
        }
    }
}
