//! Lists a host's settings, and says which of them all members should have alike.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Service;
use super::edit::mask_secrets;

/// One setting of one host, with any secret in it masked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Setting {
    pub name: String,
    /// What the next start will have. `None` leaves it to etcd's default.
    pub value: Option<String>,
    /// What the running process has.
    pub running: Option<String>,
    /// The file that defines it, with the line where that is known.
    pub place: Option<String>,
}

impl Service {
    pub fn settings(&self) -> Vec<Setting> {
        let setting = |name: &str| {
            let masked = |value: &str| {
                let line = mask_secrets(&format!("{name}={value}"));
                line.split_once('=').map(|(_, value)| value.to_owned()).unwrap_or_default()
            };
            let in_line = || self.definition(name).map(|span| self.host.describe(span));
            Setting {
                name: name.to_owned(),
                value: self.get(name).map(masked),
                running: self.running(name).map(masked),
                place: self.get(name).and(self.config_file().map(str::to_owned).or_else(in_line)),
            }
        };
        self.setting_names().into_iter().map(setting).collect()
    }

    /// The settings of the running process that every member should have alike, without those that repeat a default.
    pub fn shared_settings(&self) -> BTreeMap<&str, &str> {
        let names = self.setting_names().into_iter().filter(|name| is_shared_setting(name));
        let settings = names.filter_map(|name| Some((name, self.running(name)?)));
        settings.filter(|(name, value)| default_of(name) != Some(value)).collect()
    }

    fn setting_names(&self) -> BTreeSet<&str> {
        let live = self.live().into_iter().flat_map(|live| live.settings.keys());
        self.config.settings.keys().chain(live).map(String::as_str).collect()
    }
}

/// False for a host's own names, addresses and paths, and for what etcd reads only at its first start.
fn is_shared_setting(name: &str) -> bool {
    let is_own = ["name", "force-new-cluster", "log-output", "log-outputs"].contains(&name)
        || ["-urls", "-file", "-dir", "-instance-id"].iter().any(|end| name.ends_with(end))
        || is_for_first_start(name);
    !is_own
}

/// Whether etcd ignores the setting once it has data.
pub fn is_for_first_start(name: &str) -> bool {
    ["initial-cluster", "discovery", "proxy"].iter().any(|start| name.starts_with(start))
}

/// The defaults that are the same in every version, of the settings that installers often spell out.
pub fn default_of(name: &str) -> Option<&'static str> {
    Some(match name {
        "heartbeat-interval" => "100",
        "election-timeout" => "1000",
        "quota-backend-bytes" | "auto-compaction-retention" => "0",
        "auto-compaction-mode" => "periodic",
        "max-snapshots" | "max-wals" => "5",
        "metrics" => "basic",
        "log-level" => "info",
        "client-cert-auth" | "peer-client-cert-auth" | "auto-tls" | "peer-auto-tls" | "debug" | "enable-pprof" => {
            "false"
        }
        _ => return None,
    })
}
