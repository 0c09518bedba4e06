//! `lineinfile`.

use fancy_regex::Regex;
use quorate_base::error::{Error, Result};
use quorate_template::{expand_groups, regex};

use super::shared::{does_not_exist, is_a_directory, join, save, text_of, without_ending};
use crate::host::HostFile;
use crate::text::{is_match, match_failed};
use crate::{Module, ModuleContext, ModuleResult, Parameter, Parameters};

const PARAMETERS: &[Parameter] = &[
    Parameter::path("path").required().aliases(&["dest", "destfile", "name"]),
    Parameter::text("state").choices(&["absent", "present"]).default("present"),
    Parameter::text("regexp").aliases(&["regex"]),
    Parameter::text("search_string"),
    Parameter::text("line").aliases(&["value"]),
    Parameter::text("insertafter"),
    Parameter::text("insertbefore"),
    Parameter::flag("backrefs"),
    Parameter::flag("create"),
    Parameter::flag("backup"),
    Parameter::flag("firstmatch"),
    Parameter::text("validate"),
];

pub static LINEINFILE: Module = Module::new("lineinfile", PARAMETERS, |call| Box::pin(run(call)))
    .probing_first()
    .file_attributes()
    .exclusive(&[&["insertbefore", "insertafter"], &["regexp", "search_string"]]);

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let path = parameters.required("path")?;
    let edit = Edit::new(parameters)?;
    let file = HostFile::read(call, path).await?;
    if file.leads_to_directory {
        return Ok(is_a_directory(path));
    }
    let text = text_of(&file);
    let mut outcome = match (edit.present, file.exists()) {
        (false, false) => return Ok(ModuleResult::new(false).with("msg", "file not present")),
        (true, false) if !parameters.flag("create") => return Ok(does_not_exist("Destination", path)),
        // A line that has nothing to refer back to is not added, so there is nothing to create.
        (true, false) if edit.backrefs => ModuleResult::new(false).with("msg", ""),
        (true, _) => {
            let (edited, message) = edit.ensure(&text)?;
            save(call, &file, &edited, message).await?
        }
        (false, true) => {
            let (edited, found) = edit.remove(&text)?;
            save(call, &file, &edited, &format!("{found} line(s) removed")).await?.with("found", found)
        }
    };
    if ["regexp", "search_string"].iter().any(|name| parameters.text(name) == Some("")) {
        outcome.warnings.push("an empty regexp or search_string matches every line in the file".to_owned());
    }
    if outcome.failed {
        return Ok(outcome);
    }
    let backup = outcome.values.shift_remove("backup_file");
    Ok(outcome.with("backup", backup.unwrap_or_else(|| "".into())))
}

enum InsertAt {
    Start,
    End,
    After(Regex),
    Before(Regex),
}

struct Edit<'a> {
    present: bool,
    line: &'a str,
    /// From `regexp` or `search_string`.
    pattern: Option<Regex>,
    place: InsertAt,
    backrefs: bool,
    first_match: bool,
}

impl<'a> Edit<'a> {
    fn new(parameters: &'a Parameters) -> Result<Self> {
        let present = parameters.text("state") == Some("present");
        let (line, backrefs) = (parameters.text("line"), parameters.flag("backrefs"));
        let literal = parameters.text("search_string").map(::regex::escape);
        let pattern = parameters.text("regexp").or(literal.as_deref()).map(regex).transpose()?;
        if present && backrefs && !parameters.has("regexp") {
            return Err(Error::input("regexp is required with backrefs=true"));
        } else if present && line.is_none() {
            return Err(Error::input("line is required with state=present"));
        } else if line.is_none() && pattern.is_none() {
            return Err(Error::input("one of line, search_string, or regexp is required with state=absent"));
        }
        let place = match (parameters.text("insertafter"), parameters.text("insertbefore")) {
            (Some("BOF"), _) | (_, Some("BOF")) => InsertAt::Start,
            (Some("EOF" | ""), _) | (None, None | Some("")) => InsertAt::End,
            (Some(after), _) => InsertAt::After(regex(after)?),
            (_, Some(before)) => InsertAt::Before(regex(before)?),
        };
        let first_match = parameters.flag("firstmatch");
        Ok(Self { present, line: line.unwrap_or_default(), pattern, place, backrefs, first_match })
    }

    /// The last line that matches, or the first if the task says so.
    fn find(&self, pattern: &Regex, lines: &[&str]) -> Result<Option<usize>> {
        let mut found = None;
        for (index, line) in lines.iter().enumerate() {
            if is_match(pattern, line)? {
                found = Some(index);
                if self.first_match {
                    break;
                }
            }
        }
        Ok(found)
    }

    fn ensure(&self, text: &str) -> Result<(String, &'static str)> {
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        let mut wanted = self.line.to_owned();
        let mut existing = None;
        if let Some(pattern) = &self.pattern
            && let Some(index) = self.find(pattern, &lines)?
        {
            existing = Some(index);
            if let Some(groups) = pattern.captures(lines[index]).map_err(match_failed)?.filter(|_| self.backrefs) {
                wanted = expand_groups(self.line, pattern, &groups)?;
            }
        }
        if let Some(index) = existing.or_else(|| lines.iter().rposition(|line| without_ending(line) == self.line)) {
            if !wanted.ends_with('\n') {
                wanted.push('\n');
            }
            lines[index] = &wanted;
            return Ok((lines.concat(), "line replaced"));
        }
        if self.backrefs {
            return Ok((text.to_owned(), ""));
        }
        let index = match &self.place {
            InsertAt::Start => Some(0),
            InsertAt::End => None,
            InsertAt::After(pattern) => self.find(pattern, &lines)?.map(|index| index + 1),
            InsertAt::Before(pattern) => self.find(pattern, &lines)?,
        };
        wanted.push('\n');
        lines.insert(index.unwrap_or(lines.len()), &wanted);
        Ok((join(&lines), "line added"))
    }

    fn remove(&self, text: &str) -> Result<(String, usize)> {
        let (mut kept, mut found) = (String::new(), 0);
        for line in text.split_inclusive('\n') {
            match self.pattern.as_ref().map_or(Ok(without_ending(line) == self.line), |it| is_match(it, line))? {
                true => found += 1,
                false => kept.push_str(line),
            }
        }
        Ok((kept, found))
    }
}
