//! Filters with regular expressions.

use fancy_regex::Captures;
use minijinja::Value;

use crate::call::{Builtin, Call, strict};
use crate::data::{list, try_list, tuple};
use crate::error::{Outcome, TemplateError, fail};
use crate::limits::check_text;
use crate::python::regex::{self, Replacement};
use crate::python::text;

pub static FILTERS: &[Builtin] = &[
    strict("regex_replace", "pattern replacement ignorecase multiline count mandatory_count", replace),
    strict("regex_search", "regex * ignorecase multiline", search),
    strict("regex_findall", "regex multiline ignorecase", find_all),
    strict("regex_escape", "re_type", escape),
];

fn replace(subject: &Value, call: &Call<'_>) -> Outcome {
    let (whole, regex) = (text(subject), regex::from_call(call, &call.text_or("pattern", "")?)?);
    let replacement = Replacement::parse(&call.text_or("replacement", "")?, &regex)?;
    let limit = call.count("count")?.filter(|count| *count > 0).unwrap_or(usize::MAX);
    let (mut replaced, mut done, mut count) = (String::new(), 0, 0);
    for captures in regex::matches(&regex, &whole).take(limit) {
        let (span, captures) = captures?;
        replaced += &whole[done..span.start];
        replacement.expand(&captures, &mut replaced);
        check_text(replaced.len())?;
        (done, count) = (span.end, count + 1);
    }
    match call.count("mandatory_count")? {
        Some(expected @ 1..) if expected != count => {
            fail(format_args!("expected {expected} matches, and found {count}"))
        }
        _ => Ok((replaced + &whole[done..]).into()),
    }
}

fn group<'a>(captures: &Captures<'a, str>, index: usize) -> Option<&'a str> {
    captures.get(index).map(|found| found.as_str())
}

fn search(subject: &Value, call: &Call<'_>) -> Outcome {
    let (whole, regex) = (text(subject), regex::from_call(call, &call.text("regex")?)?);
    let index = |reference: &Value| {
        let reference = text(reference);
        let name =
            reference.strip_prefix("\\g<").and_then(|rest| rest.strip_suffix('>')).or(reference.strip_prefix('\\'));
        regex::group_index(&regex, name.ok_or_else(|| TemplateError::new(r"name a group as \1 or \g<name>"))?)
    };
    let wanted = call.rest().iter().map(index).collect::<Outcome<Vec<_>>>()?;
    Ok(match regex.captures(whole.as_str()).map_err(TemplateError::new)? {
        None => ().into(),
        Some(captures) if wanted.is_empty() => group(&captures, 0).into(),
        Some(captures) => list(wanted.into_iter().map(|index| group(&captures, index))),
    })
}

fn find_all(subject: &Value, call: &Call<'_>) -> Outcome {
    let (whole, regex) = (text(subject), regex::from_call(call, &call.text("regex")?)?);
    try_list(regex::matches(&regex, &whole).map(|found| {
        let (_, captures) = found?;
        let part = |index| Value::from(group(&captures, index).unwrap_or_default());
        Ok(if captures.len() <= 2 { part(captures.len() - 1) } else { tuple((1..captures.len()).map(part)) })
    }))
}

fn escape(subject: &Value, call: &Call<'_>) -> Outcome {
    let special = match call.text_or("re_type", "python")?.as_str() {
        "python" => "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c",
        "posix_basic" => "].[^$*\\",
        other => return fail(format_args!("unknown re_type '{other}'")),
    };
    let escaped = |letter| special.contains(letter).then_some('\\').into_iter().chain([letter]);
    Ok(text(subject).chars().flat_map(escaped).collect::<String>().into())
}
