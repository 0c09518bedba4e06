//! `set_fact`, `set_stats` and `include_vars`. The runner gives their facts the rank of variables.

use std::path::{Path, PathBuf};

use quorate_base::error::{Error, Result};
use quorate_inventory::value::HashBehaviour;
use quorate_inventory::{Value, Vars, yaml};
use quorate_template as template;

use crate::values;
use crate::{Behaviour, FREE_FORM, Module, ModuleContext, ModuleResult, Parameter, VarLayer};

pub static SET_FACT: Module = Module::new("set_fact", &[Parameter::flag("cacheable")], |call| Box::pin(set_fact(call)))
    .open()
    .hostless()
    .behaving(Behaviour {
        sets: |parameters| match parameters.flag("cacheable") {
            true => &[VarLayer::Facts, VarLayer::Assigned],
            false => &[VarLayer::Assigned],
        },
        ..Behaviour::USUAL
    });

const STATS_PARAMETERS: &[Parameter] = &[
    Parameter::map("data").required(),
    Parameter::flag("per_host").default("no"),
    Parameter::flag("aggregate").default("yes"),
];
pub static SET_STATS: Module = Module::new("set_stats", STATS_PARAMETERS, |call| Box::pin(set_stats(call)))
    .hostless()
    .behaving(Behaviour { sets_stats: true, ..Behaviour::USUAL });

const INCLUDE_PARAMETERS: &[Parameter] = &[
    Parameter::text("file"),
    Parameter::text("dir"),
    Parameter::text("name"),
    Parameter::integer("depth").default("0"),
    Parameter::text("files_matching"),
    Parameter::list("ignore_files"),
    Parameter::list("extensions").default("json,yaml,yml"),
    Parameter::flag("ignore_unknown_extensions").default("no"),
    Parameter::text("hash_behaviour").choices(&["replace", "merge"]),
];
pub static INCLUDE_VARS: Module = Module::new("include_vars", INCLUDE_PARAMETERS, |call| Box::pin(include_vars(call)))
    .free_form()
    .exclusive(&[&["file", "dir", FREE_FORM]])
    .one_of(&[&["file", "dir", FREE_FORM]])
    .hostless()
    .behaving(Behaviour { sets: |_| &[VarLayer::Included], ..Behaviour::USUAL });

async fn set_fact(call: &ModuleContext) -> Result<ModuleResult> {
    let mut facts = call.parameters.all().clone();
    facts.shift_remove("cacheable");
    if facts.is_empty() {
        return Err(Error::input("set_fact needs at least one variable"));
    }
    facts.keys().try_for_each(|name| values::variable_name(name).map(drop))?;
    Ok(ModuleResult { facts, ..ModuleResult::default() })
}

async fn set_stats(call: &ModuleContext) -> Result<ModuleResult> {
    call.parameters.map("data").iter().try_for_each(|(name, _)| values::variable_name(name).map(drop))?;
    Ok(ModuleResult::new(false).with("ansible_stats", values::from_vars(call.parameters.all())))
}

async fn include_vars(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let files = match parameters.text("dir") {
        Some(folder) => files_in(&call.scope.find_file("vars", folder)?, call)?,
        None => {
            let name = parameters.value("file").or(parameters.value(FREE_FORM)).map(template::text).unwrap_or_default();
            vec![call.scope.find_file("vars", name.trim_end_matches('\n'))?]
        }
    };
    let overlap =
        if parameters.text("hash_behaviour") == Some("merge") { HashBehaviour::Merge } else { HashBehaviour::Replace };
    let mut facts = Vars::new();
    for file in &files {
        overlap.extend(&mut facts, &yaml::load_vars(file, &call.vault)?);
    }
    if let Some(name) = parameters.text("name") {
        facts = Vars::from([(values::variable_name(name)?, values::from_vars(&facts))]);
    }
    if overlap == HashBehaviour::Merge {
        let mut merged = Vars::new();
        for name in facts.keys() {
            merged.extend(call.templar.variable(name, &call.scope)?.map(|old| (name.clone(), template::literal(old))));
        }
        overlap.extend(&mut merged, &facts);
        facts = merged;
    }
    let files: Value = files.iter().map(|file| values::from_path(file)).collect();
    Ok(ModuleResult { facts, ..ModuleResult::default() }.with("ansible_included_var_files", files))
}

/// A folder's files in order of name, then those of the folders within it.
fn files_in(folder: &Path, call: &ModuleContext) -> Result<Vec<PathBuf>> {
    let parameters = &call.parameters;
    if !folder.is_dir() {
        return Err(Error::input(format!("{} is not a directory", folder.display())));
    }
    let wanted = parameters.text("files_matching").map(template::regex).transpose()?;
    let ignored = parameters
        .texts("ignore_files")
        .iter()
        .map(|end| template::regex(&format!("{end}$")))
        .collect::<Result<Vec<_>>>()?;
    let extensions = parameters.texts("extensions");
    let depth = parameters.integer("depth").and_then(|depth| usize::try_from(depth).ok()).filter(|depth| *depth > 0);
    let walk = walkdir::WalkDir::new(folder).follow_links(true).max_depth(depth.unwrap_or(usize::MAX));
    let mut files = Vec::new();
    for entry in walk.sort_by_key(|entry| (entry.file_type().is_dir(), entry.file_name().to_owned())) {
        let entry = entry.map_err(Error::input)?;
        let name = entry.file_name().to_string_lossy();
        let matches = |pattern: &fancy_regex::Regex| pattern.is_match(&*name).unwrap_or(false);
        if entry.file_type().is_dir() || !wanted.as_ref().is_none_or(matches) || ignored.iter().any(matches) {
            continue;
        }
        if entry.path().extension().is_some_and(|own| extensions.iter().any(|known| own == known.as_str())) {
            files.push(entry.into_path());
        } else if !parameters.flag("ignore_unknown_extensions") {
            let known = extensions.join(", ");
            return Err(Error::input(format!("{} does not have a valid extension: {known}", entry.path().display())));
        }
    }
    Ok(files)
}
