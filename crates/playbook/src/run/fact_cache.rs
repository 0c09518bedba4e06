//! Ansible's `jsonfile` fact cache, which keeps each host's facts in a file from one run to the next.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use quorate_base::error::{Error, Result};
use quorate_inventory::{Config, Inventory, Value, Vars};
use quorate_modules::values;
use quorate_template as template;

use super::store::{Host, HostStore};
use crate::event::Notifier;

pub struct FactCache {
    folder: PathBuf,
    prefix: String,
    /// Zero stands for no limit.
    lifetime: Duration,
}

impl FactCache {
    pub fn configured(config: &Config, notifier: &Notifier) -> Result<Option<Self>> {
        let plugin = config.get("defaults", "fact_caching", &["ANSIBLE_CACHE_PLUGIN"]).unwrap_or_default();
        match plugin.rsplit('.').next() {
            Some("jsonfile") => {}
            None | Some("" | "memory") => return Ok(None),
            Some(other) => {
                notifier.warn(&format!(
                    "fact_caching: `{other}` is not supported, so facts last for one run; use jsonfile"
                ));
                return Ok(None);
            }
        }
        let folder = config.path("defaults", "fact_caching_connection", &["ANSIBLE_CACHE_PLUGIN_CONNECTION"]);
        let seconds = config.number("defaults", "fact_caching_timeout", &["ANSIBLE_CACHE_PLUGIN_TIMEOUT"])?;
        Ok(Some(Self {
            folder: folder
                .ok_or_else(|| Error::input("fact_caching = jsonfile needs a folder in fact_caching_connection"))?,
            prefix: config.get("defaults", "fact_caching_prefix", &["ANSIBLE_CACHE_PLUGIN_PREFIX"]).unwrap_or_default(),
            lifetime: Duration::from_secs(seconds.unwrap_or(86_400)),
        }))
    }

    /// With `flush`, the files are removed instead. One that cannot be read counts as absent.
    pub fn load(&self, store: &HostStore, flush: bool, notifier: &Notifier) {
        for host in store.inventory(Inventory::hosts).iter().chain([&Host::from("localhost")]) {
            let loaded = match flush {
                true => self.write(host, &Vars::new()),
                false => {
                    self.read(host).map(|facts| facts.into_iter().for_each(|facts| store.restore_facts(host, facts)))
                }
            };
            self.report(host, loaded, notifier);
        }
    }

    pub fn save(&self, store: &HostStore, notifier: &Notifier) {
        for (host, facts) in store.take_new_facts() {
            self.report(&host, self.write(&host, &facts), notifier);
        }
    }

    fn report(&self, host: &str, outcome: io::Result<()>, notifier: &Notifier) {
        if let Err(cause) = outcome {
            notifier.warn(&format!("the fact cache {}: {cause}", self.files(host)[0].display()));
        }
    }

    /// Ours, which Ansible wrote until 2.18, and the one that 2.19 writes.
    fn files(&self, host: &str) -> [PathBuf; 2] {
        ["", "s1_"].map(|schema| self.folder.join(format!("{}{schema}{}", self.prefix, host.replace('/', "_"))))
    }

    fn read(&self, host: &str) -> io::Result<Option<Vars>> {
        let age = |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default(), path));
        let newest = self.files(host).into_iter().filter_map(age).min();
        let Some((_, path)) = newest.filter(|(age, _)| self.lifetime.is_zero() || *age < self.lifetime) else {
            return Ok(None);
        };
        let mut facts: serde_json::Value = serde_json::from_slice(&std::fs::read(path)?)?;
        if let Some(payload) = facts["__payload__"].as_str() {
            facts = serde_json::from_str(payload)?;
            remove_tags(&mut facts);
        }
        Ok(values::mapping(&serde_json::from_value::<Value>(facts)?))
    }

    /// The file is private, since a cacheable fact may be a secret.
    fn write(&self, host: &str, facts: &Vars) -> io::Result<()> {
        let files = self.files(host);
        if facts.is_empty() {
            return files.iter().filter(|path| path.is_file()).try_for_each(std::fs::remove_file);
        }
        std::fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(template::to_json(&values::from_vars(facts), Some(4), true).as_bytes())?;
        Ok(file.persist(&files[0]).map(drop)?)
    }
}

/// 2.19 wraps a value that came from a playbook in a note of where it was written.
fn remove_tags(json: &mut serde_json::Value) {
    if json.get("__ansible_type").is_some() && json.get("value").is_some() {
        *json = json["value"].take();
    }
    match json {
        serde_json::Value::Array(items) => items.iter_mut().for_each(remove_tags),
        serde_json::Value::Object(entries) => entries.values_mut().for_each(remove_tags),
        _ => {}
    }
}
