//! Lookups that find, read or render files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use minijinja::Value;
use quorate_inventory::Vars;

use super::each_term;
use crate::call::{Builtin, Call, lazy, strict};
use crate::data::{entries, field, is_dictionary, items, list, one_or_many};
use crate::error::{Outcome, fail, is_defined};
use crate::filters::{files_matching, flatten};
use crate::python::{text, truth};
use crate::{Syntax, render};

pub static LOOKUPS: &[Builtin] = &[
    strict("file", "lstrip rstrip", |terms, call| {
        each_term(terms, |name| {
            let content = read(call, name)?;
            let content = if call.flag("lstrip")? { content.trim_start() } else { &content };
            Ok(vec![if call.flag_or("rstrip", true)? { content.trim_end() } else { content }.into()])
        })
    }),
    strict("unvault", "", |terms, call| each_term(terms, |name| Ok(vec![read(call, name)?.into()]))),
    strict("fileglob", "", |terms, call| each_term(terms, |pattern| glob(pattern, call))),
    lazy("first_found", "files paths skip", first_found),
    strict("template", "**", |terms, call| each_term(terms, |name| Ok(vec![template(name, call)?]))),
];

pub fn read(call: &Call<'_>, name: &str) -> Outcome<String> {
    call.context.engine.read_text(&call.context.scope.find_file("files", name)?)
}

/// The matches in the first directory of the search path that has any.
fn glob(pattern: &str, call: &Call<'_>) -> Outcome<Vec<Value>> {
    let pattern = Path::new(pattern);
    let name = pattern.file_name().unwrap_or_default().to_string_lossy();
    for directory in call.context.scope.candidates("files", pattern.parent().unwrap_or(pattern)) {
        let directory = PathBuf::from(glob::Pattern::escape(&directory.to_string_lossy()));
        let found = files_matching(&directory.join(&*name).to_string_lossy())?;
        if !found.is_empty() {
            return Ok(found.into_iter().map(Value::from).collect());
        }
    }
    Ok(Vec::new())
}

/// Names that need something undefined are passed over, which is how `{{ ansible_distribution }}.yml` is meant.
fn first_found(terms: &Value, call: &Call<'_>) -> Outcome {
    let mut terms = flatten(items(terms)?, usize::MAX, false);
    if terms.is_empty() {
        terms.extend(call.given("files").cloned());
    }
    let (mut skip, mut names) = (call.flag("skip")?, Vec::new());
    for term in terms {
        let setting = |name| field(&term, name).filter(|_| is_dictionary(&term)).or(call.given(name).cloned());
        skip = setting("skip").as_ref().and_then(truth).unwrap_or(skip);
        let files = split(if is_dictionary(&term) { setting("files") } else { Some(term.clone()) }, &[',', ';'])?;
        let mut directories = split(setting("paths"), &[',', ':', ';'])?;
        if directories.is_empty() {
            directories.push(PathBuf::new());
        }
        names.extend(directories.iter().flat_map(|directory| files.iter().map(|file| directory.join(file))));
    }
    let scope = &call.context.scope;
    match names.iter().find_map(|name| scope.find_file(scope.file_kind(), name).ok()) {
        Some(path) => Ok(list([path.to_string_lossy()])),
        None if skip => Ok(list(None::<Value>)),
        None => {
            let names: Vec<_> = names.iter().map(|name| name.to_string_lossy()).collect();
            fail(format_args!("found none of: {}", names.join(", ")))
        }
    }
}

fn split(names: Option<Value>, separators: &[char]) -> Outcome<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for name in names.iter().flat_map(one_or_many) {
        if is_defined(&name)? {
            paths.extend(text(&name).split(separators).filter(|name| !name.is_empty()).map(PathBuf::from));
        }
    }
    Ok(paths)
}

fn template(name: &str, call: &Call<'_>) -> Outcome {
    let (mut syntax, mut scope) = (Syntax::default(), call.context.scope.clone());
    for (setting, value) in &call.arguments.keywords {
        match setting.as_str() {
            "template_vars" => {
                let variables = entries(value)?.into_iter().map(|(name, value)| (text(&name).into(), value));
                scope = scope.with_values(Arc::new(variables.collect::<Vars>()));
            }
            // Both ask how to convert a result that is always text here.
            "convert_data" | "jinja2_native" => {}
            _ => syntax.set(setting, &text(value))?,
        }
    }
    let path = scope.find_file("templates", name)?;
    let scope = scope.with_value("template_path", name.into());
    // A file may render itself with other variables, so the variables count when looking for recursion.
    let identity = list([path.to_string_lossy().into(), call.given("template_vars").cloned().unwrap_or_default()]);
    call.context.with_scope(scope).nested(name, &identity, |context| Ok(render::file(context, &path, &syntax)?.into()))
}
