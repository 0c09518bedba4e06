//! `replace`.

use std::ops::Range;

use fancy_regex::Regex;
use quorate_base::error::Result;
use quorate_template::{expand_groups, regex};

use super::shared::{does_not_exist, is_a_directory, save, text_of};
use crate::host::HostFile;
use crate::text::match_failed;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::path("path").required().aliases(&["dest", "destfile", "name"]),
    Parameter::text("regexp").required(),
    Parameter::text("replace").default(""),
    Parameter::text("after").default(""),
    Parameter::text("before").default(""),
    Parameter::flag("backup"),
    Parameter::text("validate"),
    Parameter::text("encoding").choices(&["utf-8", "utf8", "UTF-8"]),
];

pub static REPLACE: Module =
    Module::new("replace", PARAMETERS, |call| Box::pin(run(call))).probing_first().file_attributes();

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let [path, pattern, replacement, after, before] =
        ["path", "regexp", "replace", "after", "before"].map(|name| call.parameters.text(name).unwrap_or_default());
    let pattern = regex(&format!("(?m){pattern}"))?;
    let file = HostFile::read(call, path).await?;
    if file.leads_to_directory {
        return Ok(is_a_directory(path));
    } else if !file.exists() {
        return Ok(does_not_exist("Path", path));
    }
    let mut text = text_of(&file);
    let bounds = match (after, before) {
        ("", _) | (_, "") => format!("{after}(?P<subsection>.*){before}"),
        _ => format!("{after}(?P<subsection>.*?){before}"),
    };
    let section = if after.is_empty() && before.is_empty() { Some(0..text.len()) } else { section(&bounds, &text)? };
    let Some(section) = section else {
        let message = format!("Pattern for before/after params did not match the given file: {bounds}");
        return Ok(ModuleResult::new(false).with("msg", message).with("rc", 0));
    };
    let (replaced, count) = substitute(&pattern, replacement, &text[section.clone()])?;
    text.replace_range(section, &replaced);
    let outcome = save(call, &file, &text, &format!("{count} replacements made")).await?;
    Ok(if outcome.failed { outcome } else { outcome.with("rc", 0) })
}

/// Also returns the number of matches.
fn substitute(pattern: &Regex, replacement: &str, text: &str) -> Result<(String, usize)> {
    let (mut replaced, mut done, mut count) = (String::new(), 0, 0);
    for groups in pattern.captures_iter(text) {
        let groups = groups.map_err(match_failed)?;
        let whole = groups.get(0).map_or(done..done, |whole| whole.range());
        replaced += &text[done..whole.start];
        replaced += &expand_groups(replacement, pattern, &groups)?;
        (done, count) = (whole.end, count + 1);
    }
    Ok((replaced + &text[done..], count))
}

fn section(bounds: &str, text: &str) -> Result<Option<Range<usize>>> {
    let groups = regex(&format!("(?s){bounds}"))?.captures(text).map_err(match_failed)?;
    Ok(groups.and_then(|groups| groups.name("subsection")).map(|section| section.range()))
}
