//! Lookups of one value in a CSV, INI or properties file.

use indexmap::IndexMap;
use minijinja::Value;

use super::files::read;
use super::{Term, each_term};
use crate::call::{Builtin, Call, strict};
use crate::error::{Outcome, fail};
use crate::python::regex;

const CSV_SETTINGS: &str = "file col keycol delimiter default";
const INI_SETTINGS: &str = "file section type re default case_sensitive allow_no_value";

pub static LOOKUPS: &[Builtin] = &[
    strict("csvfile", CSV_SETTINGS, |terms, call| {
        each_term(terms, |term| csv(&Term::parse(term, call, CSV_SETTINGS)?, call))
    }),
    strict("ini", INI_SETTINGS, |terms, call| {
        each_term(terms, |term| ini(&Term::parse(term, call, INI_SETTINGS)?, call))
    }),
];

fn csv(term: &Term, call: &Call<'_>) -> Outcome<Vec<Value>> {
    let delimiter = match term.text_or("delimiter", "TAB").as_str() {
        "TAB" | "\\t" => '\t',
        other => other.parse().or(fail("the delimiter must be one character"))?,
    };
    let (key_column, column) = (term.number("keycol")?.unwrap_or(0), term.number("col")?.unwrap_or(1));
    let rows = rows(&read(call, &term.text_or("file", "ansible.csv"))?, delimiter);
    match rows
        .iter()
        .find(|row| row.get::<usize>(key_column) == Some(&term.subject))
        .map(|row| row.get::<usize>(column))
    {
        Some(Some(cell)) => Ok(vec![cell.into()]),
        Some(None) => fail(format_args!("the row of '{}' has no column {column}", term.subject)),
        None => Ok(Vec::from_iter(term.get("default").cloned())),
    }
}

fn rows(content: &str, delimiter: char) -> Vec<Vec<String>> {
    let (mut rows, mut row, mut cell, mut quoted) = (Vec::new(), Vec::new(), String::new(), false);
    let mut letters = content.chars().chain(['\n']).peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '"' if quoted && letters.next_if_eq(&'"').is_some() => cell.push('"'),
            '"' if quoted || cell.is_empty() => quoted = !quoted,
            _ if quoted => cell.push(letter),
            '\r' => {}
            '\n' => {
                row.push(std::mem::take(&mut cell));
                rows.push(std::mem::take(&mut row));
            }
            _ if letter == delimiter => row.push(std::mem::take(&mut cell)),
            _ => cell.push(letter),
        }
    }
    rows
}

fn ini(term: &Term, call: &Call<'_>) -> Outcome<Vec<Value>> {
    let fold = |key: &str| if term.flag("case_sensitive") { key.to_owned() } else { key.to_lowercase() };
    let content = read(call, &term.text_or("file", "ansible.ini"))?;
    let name =
        if term.text_or("type", "ini") == "properties" { String::new() } else { term.text_or("section", "global") };
    let Some(own) = section(&content, &name) else { return fail(format_args!("there is no section [{name}]")) };
    let inherited = section(&content, "DEFAULT").unwrap_or_default();
    let pairs: IndexMap<String, String> =
        inherited.into_iter().chain(own).map(|(key, value)| (fold(key), value)).collect();
    if term.flag("re") {
        let regex = regex::compile(&format!("^(?:{})", term.subject))?;
        return Ok(pairs
            .iter()
            .filter(|(key, _)| regex.is_match(key.as_str()).unwrap_or(false))
            .map(|(_, value)| value.into())
            .collect());
    }
    Ok(vec![pairs.get(&fold(&term.subject)).map(Value::from).or(term.get("default").cloned()).unwrap_or("".into())])
}

/// The pairs under a heading, or before any if the name is empty. An indented line continues a value.
fn section<'a>(content: &'a str, name: &str) -> Option<Vec<(&'a str, String)>> {
    let heading = |line: &'a str| line.trim().strip_prefix('[')?.rsplit_once(']').map(|(heading, _)| heading);
    let mut lines =
        content.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']));
    if !name.is_empty() {
        lines.find(|line| heading(line) == Some(name))?;
    }
    let (mut pairs, mut margin) = (Vec::<(&str, String)>::new(), 0);
    for line in lines.take_while(|line| heading(line).is_none()) {
        let indent = line.len() - line.trim_start().len();
        match pairs.last_mut() {
            Some((_, value)) if indent > margin => value.extend(["\n", line.trim()]),
            _ => {
                let (key, value) = line.split_once(['=', ':']).unwrap_or((line, ""));
                pairs.push((key.trim(), value.trim().replace("%%", "%")));
                margin = indent;
            }
        }
    }
    Some(pairs)
}
