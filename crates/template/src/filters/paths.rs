//! Filters on paths and URLs. Paths follow Python's `os.path`, which works on the text alone.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use minijinja::Value;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use quorate_base::path::expand_home;
use quorate_inventory::text::expand_path;

use crate::call::{Builtin, Call, strict, string};
use crate::data::{self, entries, is_dictionary, is_list, items, one_or_many, tuple};
use crate::error::{Outcome, TemplateError, fail};
use crate::python::text;
use crate::python::url::split_url;

pub static FILTERS: &[Builtin] = &[
    strict("basename", "", |subject, _| Ok(split(string(subject)?, &['/']).1.into())),
    strict("dirname", "", |subject, _| Ok(split(string(subject)?, &['/']).0.into())),
    strict("splitext", "", split_extension),
    strict("normpath", "", |subject, _| Ok(normalize(string(subject)?).into())),
    strict("path_join", "", |subject, _| {
        Ok(display(&one_or_many(subject).iter().map(string).collect::<Outcome<PathBuf>>()?))
    }),
    strict("expanduser", "", |subject, _| Ok(display(&expand_home(string(subject)?)))),
    strict("expandvars", "", |subject, _| {
        // The prefix keeps a leading `~` from being expanded too.
        Ok(expand_path(&format!(".{}", string(subject)?)).to_string_lossy()[1..].into())
    }),
    strict("realpath", "", real_path),
    strict("relpath", "start", relative_path),
    strict("commonpath", "", common_path),
    strict("fileglob", "", |subject, _| Ok(data::list(files_matching(string(subject)?)?))),
    strict("win_basename", "", |subject, _| Ok(split(split_drive(string(subject)?).1, &WINDOWS).1.into())),
    strict("win_dirname", "", |subject, _| {
        let (drive, rest) = split_drive(string(subject)?);
        Ok([drive, split(rest, &WINDOWS).0].concat().into())
    }),
    strict("win_splitdrive", "", |subject, _| {
        Ok(tuple(<[&str; 2]>::from(split_drive(string(subject)?)).map(Value::from)))
    }),
    strict("urlsplit", "query", |subject, call| {
        let parts = split_url(string(subject)?);
        match call.optional("query")?.filter(Value::is_true) {
            Some(name) => {
                data::item(&parts, &name).ok_or_else(|| TemplateError::new(format_args!("a URL has no part '{name}'")))
            }
            None => Ok(parts),
        }
    }),
    strict("urlencode", "", encode_url),
    strict("urldecode", "", |subject, _| {
        Ok(percent_decode_str(&string(subject)?.replace('+', " ")).decode_utf8_lossy().into())
    }),
];

const WINDOWS: [char; 2] = ['\\', '/'];

fn display(path: &Path) -> Value {
    path.to_string_lossy().into()
}

/// The files that a shell pattern names, sorted. As in a shell, `*` does not match a leading dot.
pub fn files_matching(pattern: &str) -> Outcome<Vec<String>> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(&pattern.replace("**", "*"), options).map_err(TemplateError::new)?.flatten();
    Ok(paths.filter(|path| path.is_file()).map(|path| path.to_string_lossy().into_owned()).collect())
}

fn split<'a>(path: &'a str, separators: &[char]) -> (&'a str, &'a str) {
    let (head, name) = path.split_at(path.rfind(separators).map_or(0, |at| at + 1));
    (Some(head.trim_end_matches(separators)).filter(|trimmed| !trimmed.is_empty()).unwrap_or(head), name)
}

fn split_drive(path: &str) -> (&str, &str) {
    let length = if path.starts_with(r"\\") || path.starts_with("//") {
        path.match_indices(WINDOWS).nth(3).map_or(path.len(), |(at, _)| at)
    } else {
        if path.get(1..2) == Some(":") { 2 } else { 0 }
    };
    path.split_at(length)
}

fn split_extension(subject: &Value, _: &Call<'_>) -> Outcome {
    let path = string(subject)?;
    let name = split(path, &['/']).1.trim_start_matches('.');
    let (stem, extension) = path.split_at(path.len() - name.rfind('.').map_or(0, |at| name.len() - at));
    Ok(tuple([stem.into(), extension.into()]))
}

fn components(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

fn normalize(path: &str) -> String {
    let root = match path.len() - path.trim_start_matches('/').len() {
        0 => "",
        2 => "//",
        _ => "/",
    };
    let mut parts = Vec::new();
    for part in components(path) {
        match (part, parts.last()) {
            ("..", None) if !root.is_empty() => {}
            ("..", Some(last)) if *last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    if root.is_empty() && parts.is_empty() { ".".into() } else { [root, &parts.join("/")].concat() }
}

fn absolute(path: &str) -> Outcome<PathBuf> {
    Ok(std::env::current_dir().map_err(TemplateError::new)?.join(path))
}

/// Resolves links in as much of the path as exists.
fn real_path(subject: &Value, _: &Call<'_>) -> Outcome {
    let path = absolute(string(subject)?)?;
    let resolved =
        path.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?)));
    Ok(normalize(&resolved.unwrap_or(path).to_string_lossy()).into())
}

fn relative_path(subject: &Value, call: &Call<'_>) -> Outcome {
    let full = |path: &str| Ok::<_, TemplateError>(normalize(&absolute(path)?.to_string_lossy()));
    let (path, start) = (full(string(subject)?)?, full(&call.text_or("start", ".")?)?);
    let shared = components(&path).zip(components(&start)).take_while(|(left, right)| left == right).count();
    let steps = components(&start).skip(shared).map(|_| "..").chain(components(&path).skip(shared)).join("/");
    Ok(normalize(&steps).into())
}

fn common_path(subject: &Value, _: &Call<'_>) -> Outcome {
    let paths = if is_list(subject) { items(subject)? } else { Vec::new() };
    let paths = paths.iter().map(string).collect::<Outcome<Vec<_>>>()?;
    let Ok(rooted) = paths.iter().map(|path| path.starts_with('/')).all_equal_value() else {
        return fail("expected a list of paths, all absolute or all relative");
    };
    let is_shared = |(index, part): &(usize, &str)| paths.iter().all(|path| components(path).nth(*index) == Some(part));
    let shared = components(paths[0]).enumerate().take_while(is_shared).map(|(_, part)| part).join("/");
    Ok([if rooted { "/" } else { "" }, &shared].concat().into())
}

fn encode_url(subject: &Value, _: &Call<'_>) -> Outcome {
    const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
    const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
    let pairs = if is_dictionary(subject) {
        entries(subject)?.into_iter().map(|(key, value)| vec![key, value]).collect()
    } else if is_list(subject) {
        items(subject)?.iter().map(items).collect::<Outcome<Vec<_>>>()?
    } else {
        return Ok(utf8_percent_encode(&text(subject), IN_PATH).to_string().into());
    };
    let encode = |part: &Value| utf8_percent_encode(&text(part), IN_QUERY).to_string().replace("%20", "+");
    Ok(pairs.iter().map(|pair| pair.iter().map(encode).join("=")).join("&").into())
}
