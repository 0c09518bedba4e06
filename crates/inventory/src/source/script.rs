//! Inventory scripts: programs that print JSON for `--list` and `--host NAME`.

use std::path::Path;
use std::process::{Command, Stdio};

use quorate_base::error::{Error, Result};
use quorate_base::text;
use serde_json::{Map, Value as Json};

use super::Reader;
use crate::hosts::HostId;
use crate::program::output;
use crate::{Value, Vars};

pub(super) fn read(reader: &mut Reader) -> Result<()> {
    let path = reader.path;
    let within = |error: Error| error.within(format_args!("the output of {}", path.display()));
    let listing = call(path, &["--list"])?;
    let mut hosts = indexmap::IndexSet::new();
    for (name, body) in listing.iter().filter(|(name, _)| *name != "_meta") {
        let members = group(reader, name, body).map_err(|error| within(error.within(format_args!("group `{name}`"))));
        hosts.extend(members?);
    }
    let known = listing.get("_meta").and_then(|meta| meta.get("hostvars"));
    for host in hosts {
        let name = reader.inventory.host_name(host).clone();
        let vars = match known {
            Some(known) => vars(reader, known.get(&*name)),
            None => vars(reader, Some(&Json::Object(call(path, &["--host", &name])?))),
        };
        reader.set_host_vars(host, vars.map_err(|error| within(error.within(format_args!("host `{name}`"))))?);
    }
    Ok(())
}

fn call(path: &Path, arguments: &[&str]) -> Result<Map<String, Json>> {
    let printed = output(Command::new(Path::new(".").join(path)).args(arguments).stdin(Stdio::null()), path)?;
    let printed = text::decode(printed, path)?;
    if printed.trim().is_empty() && arguments != ["--list"] {
        return Ok(Map::new());
    }
    let problem = match serde_json::from_str(&printed) {
        Ok(Json::Object(object)) => return Ok(object),
        Ok(_) => "it is another kind of value".to_owned(),
        Err(cause) => cause.to_string(),
    };
    Err(Error::input(format!("{} {} did not print a JSON object: {problem}", path.display(), arguments.join(" "))))
}

/// Gives the hosts that the group lists.
fn group(reader: &mut Reader, name: &str, body: &Json) -> Result<Vec<HostId>> {
    let group = reader.inventory.declare_group(name);
    let (hosts, variables) = match body {
        Json::Object(keys) if ["hosts", "vars", "children"].iter().any(|key| keys.contains_key(*key)) => {
            (names(body.get("hosts"), "hosts")?, body.get("vars"))
        }
        Json::Object(keys) if keys.is_empty() => (Vec::new(), None),
        // The oldest form: a host, and its variables.
        Json::Object(_) => (vec![name], Some(body)),
        _ => (names(Some(body), "hosts")?, None),
    };
    let hosts: Vec<HostId> = hosts.into_iter().map(|host| reader.host(host)).collect::<Result<_>>()?;
    hosts.iter().for_each(|&host| reader.inventory.join(host, group));
    reader.set_group_vars(group, vars(reader, variables)?)?;
    for child in names(body.get("children"), "children")? {
        let child = reader.inventory.declare_group(child);
        reader.inventory.nest(group, child)?;
    }
    Ok(hosts)
}

fn names<'a>(list: Option<&'a Json>, what: &str) -> Result<Vec<&'a str>> {
    let names = list.map_or(Some(Vec::new()), |list| list.as_array()?.iter().map(Json::as_str).collect());
    names.ok_or_else(|| Error::input(format!("its {what} must be a list of names")))
}

fn vars(reader: &Reader, object: Option<&Json>) -> Result<Vars> {
    match object {
        None | Some(Json::Null) => Ok(Vars::new()),
        Some(Json::Object(entries)) => {
            Ok(entries.iter().map(|(name, json)| (name.as_str().into(), value(reader, json))).collect())
        }
        Some(_) => Err(Error::input("its variables must be an object")),
    }
}

fn value(reader: &Reader, json: &Json) -> Value {
    let untag = |(key, text): (&String, &Json)| reader.inventory.vault.untag(key, text.as_str()?, reader.path, 1);
    match json {
        Json::Object(entries) if let Some(tagged) = entries.iter().find_map(untag) => tagged,
        Json::Object(entries) => Value::from_pairs(entries.iter().map(|(key, item)| (key, value(reader, item)))),
        Json::Array(items) => items.iter().map(|item| value(reader, item)).collect(),
        scalar => Value::from(minijinja::value::Serde(scalar)),
    }
}
