//! Terraform's state files: flat attributes up to version 3, nested ones in version 4.

use std::path::Path;

use indexmap::IndexMap;
use quorate_base::error::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

/// Real attributes nest three or four levels.
const MAX_DEPTH: usize = 32;

pub struct Resource {
    /// The resource's type, after `data.` for a data source.
    pub kind: String,
    /// As Terraform names it, for errors.
    pub address: String,
    /// The innermost module's name, or `root`.
    pub module: String,
    pub attributes: Json,
}

type Flat = IndexMap<String, Json>;

#[derive(Deserialize)]
#[serde(expecting = "a Terraform state")]
struct State {
    version: u32,
    #[serde(default)]
    modules: Vec<OldModule>,
    #[serde(default)]
    resources: Vec<Block>,
}

#[derive(Deserialize)]
struct OldModule {
    path: Vec<String>,
    resources: Option<IndexMap<String, OldResource>>,
}

#[derive(Deserialize)]
struct OldResource {
    primary: Option<OldInstance>,
}

#[derive(Deserialize)]
struct OldInstance {
    #[serde(default)]
    id: String,
    attributes: Option<Flat>,
}

#[derive(Deserialize)]
struct Block {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    index_key: Option<Json>,
    /// Set on an instance that has been replaced and is waiting to be destroyed.
    deposed: Option<String>,
    attributes: Option<Json>,
    /// Left by an upgrade from version 3, until the next refresh.
    attributes_flat: Option<Flat>,
}

/// The resources and data sources. Terraform leaves an empty file behind when a state moves to a backend.
pub fn resources(text: &str, path: &Path) -> Result<Vec<Resource>> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let state: State = serde_json::from_str(text).map_err(|cause| {
        let message = cause.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
        Error::input(format!("invalid Terraform state: {message}")).at(path, cause.line())
    })?;
    match state.version {
        1..=3 => Ok(state.modules.into_iter().flat_map(old_resources).collect()),
        4 => Ok(state.resources.into_iter().flat_map(instances).collect()),
        version => {
            let message = format!("this Terraform state has version {version}, and only 1 to 4 can be read");
            Err(Error::input(message).within(path.display()))
        }
    }
}

fn old_resources(OldModule { path, resources }: OldModule) -> impl Iterator<Item = Resource> {
    let prefix: String = path.iter().skip(1).flat_map(|name| ["module.", name, "."]).collect();
    resources.into_iter().flatten().filter_map(move |(key, resource)| {
        let OldInstance { id, attributes } = resource.primary?;
        let mut attributes = attributes?;
        attributes.entry("id".to_owned()).or_insert(id.into());
        let kind = key.split('.').take(if key.starts_with("data.") { 2 } else { 1 }).collect::<Vec<_>>().join(".");
        Some(Resource {
            kind,
            address: prefix.clone() + &key,
            module: path.last()?.clone(),
            attributes: nest(&attributes),
        })
    })
}

fn instances(Block { module, mode, kind, name, instances }: Block) -> impl Iterator<Item = Resource> {
    let kind = if mode == "managed" { kind } else { format!("{mode}.{kind}") };
    let prefix = module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
    let innermost = module.as_deref().and_then(|module| module.rsplit(".module.").next()?.split('[').next());
    let module = innermost.map_or("root", |name| name.trim_start_matches("module.")).to_owned();
    instances.into_iter().filter(|instance| instance.deposed.is_none()).filter_map(move |instance| {
        let index = instance.index_key.map(|key| format!("[{key}]")).unwrap_or_default();
        Some(Resource {
            kind: kind.clone(),
            address: format!("{prefix}{kind}.{name}{index}"),
            module: module.clone(),
            attributes: instance.attributes.or_else(|| instance.attributes_flat.as_ref().map(nest))?,
        })
    })
}

fn nest(flat: &Flat) -> Json {
    Json::Object(fields(flat.iter().map(|(key, value)| (key.as_str(), value)).collect(), 0))
}

type Entries<'a> = Vec<(&'a str, &'a Json)>;

/// Groups dotted keys by their first part.
fn fields(entries: Entries, depth: usize) -> Map<String, Json> {
    let mut fields = Map::new();
    let mut nested = IndexMap::<&str, Entries>::new();
    for (key, value) in entries {
        match key.split_once('.').filter(|_| depth < MAX_DEPTH) {
            Some((field, rest)) => nested.entry(field).or_default().push((rest, value)),
            None => fields.extend([(key.to_owned(), value.clone())]),
        }
    }
    fields.extend(nested.into_iter().map(|(field, entries)| (field.to_owned(), collection(entries, depth + 1))));
    fields
}

/// `#` and `%` hold the sizes of lists and maps, but version 1 uses `#` for both. Map keys may have dots.
fn collection(mut entries: Entries, depth: usize) -> Json {
    let is_map = entries.iter().any(|(key, _)| *key == "%");
    entries.retain(|(key, _)| !matches!(*key, "#" | "%"));
    let index = |key: &str| key.split('.').next()?.parse::<u64>().ok();
    if is_map || entries.iter().any(|(key, _)| index(key).is_none()) {
        return entries.into_iter().map(|(key, value)| (key, value.clone())).collect();
    }
    let mut items = std::collections::BTreeMap::<_, Entries>::new();
    for (key, value) in entries {
        items.entry(index(key)).or_default().push((key.split_once('.').map_or("", |(_, rest)| rest), value));
    }
    let item = |entries: Entries| match entries.as_slice() {
        [("", scalar)] => (*scalar).clone(),
        _ => Json::Object(fields(entries, depth)),
    };
    items.into_values().map(item).collect()
}
