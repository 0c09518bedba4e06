//! The inventory as a list, a host or a graph, in the forms that `ansible-inventory` prints.

mod yaml;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use itertools::Itertools;
use minijinja::value::ValueKind;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Outline, Project, Timestamp, Unsafe, Value, Vars, Vaulted, value};
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::ser::PrettyFormatter;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub project: &'a Project,
    /// Variables stay on the groups that set them.
    pub export: bool,
    /// YAML instead of JSON.
    pub yaml: bool,
}

impl<'a> View<'a> {
    pub fn list(self) -> Result<()> {
        if self.yaml {
            let all = self.nested(self.project.inventory.outline("all")?, &mut Seen::default())?;
            return print(|out| yaml::write(out, &Value::from_pairs([("all", all)]), 0));
        }
        let mut entries = BTreeMap::new();
        for group in self.project.inventory.outlines() {
            entries.extend(self.group(group)?.map(|entry| (group.name(), entry)));
        }
        entries.insert("_meta", Entry::Meta { hostvars: EveryHost(self), profile: "inventory_legacy" });
        print_json(&entries)
    }

    pub fn host(self, host: &str) -> Result<()> {
        let vars = self.host_vars(host)?;
        if self.yaml { print(|out| yaml::write(out, &Value::from_pairs(vars), 0)) } else { print_json(&sorted(vars)) }
    }

    pub fn graph(self, group: &str, with_vars: bool) -> Result<()> {
        let group = self.project.inventory.outline(group)?;
        print(|out| self.branch(out, group, 0, with_vars))
    }

    fn host_vars(self, host: &str) -> Result<Vars> {
        let Project { inventory, extra_vars, config, .. } = self.project;
        if self.export {
            return inventory.own_host_vars(host);
        }
        let mut vars = inventory.declared_vars(host)?;
        config.overlap()?.extend(&mut vars, extra_vars);
        Ok(vars)
    }

    /// An empty group has no entry.
    fn group(self, group: Outline<'a>) -> Result<Option<Entry<'a>>> {
        let children = group.children().map(Outline::name).collect_vec();
        let hosts = group.hosts().filter(|host| self.project.inventory.within_limit(host)).collect_vec();
        let vars = if self.export { sorted(group.vars()?) } else { Sorted::new() };
        let is_empty = children.is_empty() && hosts.is_empty() && vars.is_empty();
        Ok((!is_empty).then_some(Entry::Group { children, hosts, vars }))
    }

    /// A group as a YAML inventory has it. Groups and hosts are filled in only where they first appear.
    fn nested(self, group: Outline<'a>, seen: &mut Seen<'a>) -> Result<Value> {
        let (mut children, mut hosts) = (Vars::new(), Vars::new());
        if !seen.groups.insert(group.name()) {
            return Ok(Value::from_pairs(children));
        }
        for child in group.children() {
            let is_repeat = seen.groups.contains(child.name());
            let body = self.nested(child, seen)?;
            children.extend((is_repeat || body.is_true()).then(|| (child.name().into(), body)));
        }
        for host in group.hosts().filter(|host| self.project.inventory.within_limit(host)) {
            let vars = if seen.hosts.insert(host) { self.host_vars(host)? } else { Vars::new() };
            hosts.insert(host.clone(), Value::from_pairs(vars));
        }
        let vars = if self.export { group.vars()? } else { Vars::new() };
        let sections = [("children", children), ("hosts", hosts), ("vars", vars)];
        let filled = sections.into_iter().filter(|(_, section)| !section.is_empty());
        Ok(Value::from_pairs(filled.map(|(name, section)| (name, Value::from_pairs(section)))))
    }

    fn branch(self, out: &mut dyn Write, group: Outline, depth: usize, with_vars: bool) -> io::Result<()> {
        let twig = |depth| if depth == 0 { String::new() } else { "  |".repeat(depth) + "--" };
        let show = |out: &mut dyn Write, vars: Result<Vars>, depth| {
            let vars = sorted(vars.map_err(io::Error::other)?);
            vars.iter().try_for_each(|(name, Json(value))| writeln!(out, "{}{{{name} = {value}}}", twig(depth)))
        };
        writeln!(out, "{}@{}:", twig(depth), group.name())?;
        for child in group.children() {
            self.branch(out, child, depth + 1, with_vars)?;
        }
        for host in group.hosts() {
            writeln!(out, "{}{host}", twig(depth + 1))?;
            if with_vars {
                show(out, self.host_vars(host), depth + 2)?;
            }
        }
        if with_vars { show(out, group.vars(), depth + 1) } else { Ok(()) }
    }
}

#[derive(Default)]
struct Seen<'a> {
    groups: HashSet<&'a str>,
    hosts: HashSet<&'a str>,
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Meta {
        hostvars: EveryHost<'a>,
        profile: &'static str,
    },
    Group {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        children: Vec<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        hosts: Vec<&'a Arc<str>>,
        #[serde(skip_serializing_if = "Sorted::is_empty")]
        vars: Sorted,
    },
}

/// Merges one host's variables at a time, as they are written.
struct EveryHost<'a>(View<'a>);

impl Serialize for EveryHost<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let inventory = &self.0.project.inventory;
        let hosts = inventory.hosts().into_iter().filter(|host| inventory.within_limit(host)).sorted_unstable();
        let merged = hosts.map(|host| self.0.host_vars(&host).map(|vars| (host, sorted(vars))));
        let written = merged.process_results(|all| serializer.collect_map(all.filter(|(_, vars)| !vars.is_empty())));
        written.map_err(S::Error::custom)?
    }
}

type Sorted = BTreeMap<Arc<str>, Json>;

fn sorted(vars: Vars) -> Sorted {
    vars.into_iter().map(|(name, value)| (name, Json(value))).collect()
}

/// A value with its keys sorted and its tags kept.
struct Json(Value);

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value) = self;
        match value.kind() {
            ValueKind::Map => {
                let entries = value::entries(value).map(|(key, item)| (json_key(&key), Self(item)));
                entries.collect::<Sorted>().serialize(serializer)
            }
            ValueKind::Seq => serializer.collect_seq(value.try_iter().into_iter().flatten().map(Self)),
            ValueKind::Plain if value.downcast_object_ref::<Timestamp>().is_none() => {
                let tag = value.downcast_object_ref::<Vaulted>().map_or(Unsafe::JSON_KEY, |_| Vaulted::JSON_KEY);
                serializer.collect_map([(tag, value)])
            }
            ValueKind::Number if f64::try_from(value.clone()).is_ok_and(|number| !number.is_finite()) => {
                serializer.collect_str(value)
            }
            _ => value.serialize(serializer),
        }
    }
}

fn json_key(key: &Value) -> Arc<str> {
    key.to_str().unwrap_or_else(|| serde_json::to_string(key).unwrap_or_default().into())
}

fn print_json(value: &impl Serialize) -> Result<()> {
    print(|out| {
        value
            .serialize(&mut serde_json::Serializer::with_formatter(&mut *out, PrettyFormatter::with_indent(b"    ")))?;
        writeln!(out)
    })
}

/// Streams, since the text can be far larger than the inventory.
fn print(write: impl FnOnce(&mut BufWriter<io::StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(cause.downcast().unwrap_or_else(|cause| Error::failed(cause).within("cannot print the inventory")))
        }
        _ => Ok(()),
    }
}
