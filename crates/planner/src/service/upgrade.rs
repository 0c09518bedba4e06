//! Carries settings over to another version of etcd, or refuses those that it no longer supports.

use quorate_base::error::{Error, Result};

use super::syntax::yaml;
use super::{FileEdit, Service};
use crate::member::Url;
use crate::version::Version;

/// Settings that lost their `experimental-` prefix in 3.6, and have no other name from 3.7.
const GRADUATED: &[&str] = &[
    "bootstrap-defrag-threshold-megabytes",
    "compact-hash-check-time",
    "compaction-batch-limit",
    "compaction-sleep-interval",
    "corrupt-check-time",
    "distributed-tracing-address",
    "distributed-tracing-instance-id",
    "distributed-tracing-sampling-rate",
    "distributed-tracing-service-name",
    "downgrade-check-time",
    "enable-distributed-tracing",
    "memory-mlock",
    "peer-skip-client-san-verification",
    "snapshot-catchup-entries",
    "warning-apply-duration",
    "warning-unary-request-duration",
    "watch-progress-notify-interval",
];

impl Service {
    /// Changes the settings so that version `to` starts with them and behaves as this version does.
    pub fn prepare_upgrade(&mut self, to: Version) -> Result<Vec<FileEdit>> {
        type Step = fn(&mut Service) -> Result<()>;
        let steps: [((u32, u32), Step); 6] = [
            ((3, 2), Self::prepare_for_3_2),
            ((3, 3), Self::prepare_for_3_3),
            ((3, 4), Self::prepare_for_3_4),
            ((3, 5), Self::prepare_for_3_5),
            ((3, 6), Self::prepare_for_3_6),
            ((3, 7), Self::prepare_for_3_7),
        ];
        let from = self.version.series();
        self.transact(|service| {
            service.version = to;
            for (series, step) in steps {
                if from < series && series <= to.series() && !service.config.is_proxy() {
                    step(service)?;
                }
            }
            Ok(())
        })
    }

    /// Changes the settings so that version `to`, one minor version older, starts with them.
    pub fn prepare_downgrade(&mut self, to: Version) -> Result<Vec<FileEdit>> {
        self.transact(|service| {
            service.version = to;
            match to.series() {
                _ if service.config.is_proxy() => Ok(()),
                // Without this, 3.4 does not start on data that 3.5 has written.
                (3, 4) => service.change("next-cluster-version-compatible", Some("true")),
                (3, 5) => GRADUATED.iter().try_for_each(|new| service.rename(new, &format!("experimental-{new}"))),
                _ => Ok(()),
            }
        })
    }

    fn prepare_for_3_2(&mut self) -> Result<()> {
        for key in ["listen-client-urls", "listen-peer-urls"] {
            let urls = Url::list(self.get(key).unwrap_or_default()).unwrap_or_default();
            let is_named =
                |url: &Url| url.address().is_none() && url.host != "localhost" && url.scheme.starts_with("http");
            if urls.iter().any(is_named) {
                return Err(self
                    .rejects(key, "listens only on addresses")
                    .hint("replace the host name with its address"));
            }
        }
        Ok(())
    }

    /// This was a number, and a configuration file must now give it as a string.
    fn prepare_for_3_3(&mut self) -> Result<()> {
        const KEY: &str = "auto-compaction-retention";
        let (Some(path), Some(hours)) = (&self.config.config_file, self.get(KEY)) else { return Ok(()) };
        let quoted = self.with_file(path, &yaml::edit(self.host.text(path).unwrap_or_default(), KEY, Some(hours)));
        let quoted = quoted.ok().filter(|quoted| quoted.config.settings == self.config.settings);
        *self = quoted.ok_or_else(|| self.rejects(KEY, "takes it as a string").hint("put the number in quotes"))?;
        Ok(())
    }

    fn prepare_for_3_4(&mut self) -> Result<()> {
        for key in self.conflicts() {
            let keeps_value = |next: &Self| next.get(&key) == self.get(&key);
            let single = self.without_variable(&key).filter(keeps_value);
            let single = single.or_else(|| self.without_flag(&key).filter(keeps_value));
            *self = single.ok_or_else(|| self.rejects(&key, "refuses a setting that is both a flag and a variable"))?;
        }
        for side in ["", "peer-"] {
            let (old, new) = (format!("{side}ca-file"), format!("{side}trusted-ca-file"));
            let Some(authority) = self.get(&old) else { continue };
            if self.get(&new).is_some_and(|trusted| trusted != authority) {
                let hint = format!("put both CAs in the file that {new} names, and remove {old}");
                return Err(self.rejects(&old, "takes only one CA file").hint(hint));
            }
            self.rename(&old, &new)?;
            // The old setting also made certificates mandatory.
            self.change(&format!("{side}client-cert-auth"), Some("true"))?;
        }
        if self.get("enable-v2").is_none() {
            self.change("enable-v2", Some("true"))?;
        }
        Ok(())
    }

    fn prepare_for_3_5(&mut self) -> Result<()> {
        if self.is_on("debug") {
            self.change("log-level", Some("debug"))?;
        }
        if self.get("logger") == Some("capnslog") {
            self.change("logger", None)?;
        }
        self.rename("log-output", "log-outputs")?;
        self.rename("experimental-backend-bbolt-freelist-type", "backend-bbolt-freelist-type")?;
        self.remove_where(|key| matches!(key, "debug" | "log-package-levels" | "next-cluster-version-compatible"))
    }

    fn prepare_for_3_6(&mut self) -> Result<()> {
        let serves_v2 = [
            ("enable-v2", self.is_on("enable-v2")),
            ("experimental-enable-v2v3", self.get("experimental-enable-v2v3").is_some()),
            ("proxy", self.get("proxy").is_some_and(|mode| mode != "off")),
        ];
        if let Some((key, _)) = serves_v2.iter().find(|(_, is_used)| *is_used) {
            let hint = format!("move its clients and their keys to the v3 API, then remove {key}");
            return Err(self.rejects(key, "has no v2 API").hint(hint));
        }
        if self.get("v2-deprecation") == Some("not-yet") {
            self.change("v2-deprecation", None)?;
        }
        self.remove_where(|key| key == "enable-v2" || key.starts_with("proxy"))
    }

    fn prepare_for_3_7(&mut self) -> Result<()> {
        for old in self.keys_where(|key| key.starts_with("experimental-")) {
            let new = old.trim_start_matches("experimental-");
            if !GRADUATED.contains(&new) {
                let hint = "remove it, or replace it with its entry in feature-gates";
                return Err(self.rejects(&old, "has no experimental settings").hint(hint));
            }
            self.rename(&old, new)?;
        }
        // A member that has data no longer uses these.
        self.remove_where(|key| matches!(key, "discovery" | "discovery-proxy"))
    }

    pub fn serves_v2(&self) -> bool {
        let series = self.version.series();
        series < (3, 6) && self.get("enable-v2").map_or(series < (3, 4), |_| self.is_on("enable-v2"))
    }

    /// Reads a boolean as Go does.
    fn is_on(&self, key: &str) -> bool {
        matches!(self.get(key), Some("1" | "t" | "T" | "true" | "TRUE" | "True"))
    }

    fn keys_where(&self, matches: impl Fn(&str) -> bool) -> Vec<String> {
        let keys = self.config.settings.keys().chain(self.config.computed.keys());
        keys.filter(|key| matches(key)).cloned().collect()
    }

    fn remove_where(&mut self, matches: impl Fn(&str) -> bool) -> Result<()> {
        self.keys_where(matches).iter().try_for_each(|key| self.change(key, None))
    }

    fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        if let (Some(value), None) = (self.get(old).map(str::to_owned), self.get(new)) {
            self.change(new, Some(&value))?;
        }
        self.change(old, None)
    }

    fn rejects(&self, key: &str, reason: &str) -> Error {
        let error = Error::refused(format!("{key} cannot stay as it is: etcd {} {reason}", self.version));
        match &self.config.config_file {
            Some(path) => error.within(path),
            None => self.locate(error, self.definition(key)),
        }
    }
}
