//! Ansible's list of settings, and the Ansible version to behave as.

use std::fmt::{self, Display};

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::text::expand_path;

use super::{Config, Value, value};

struct Setting {
    name: &'static str,
    is_unsupported: bool,
    kind: &'static str,
    section: &'static str,
    key: &'static str,
    variable: &'static str,
    default: Option<&'static str>,
}

fn all() -> impl Iterator<Item = Setting> {
    include_str!("settings.tsv").lines().filter_map(|line| {
        let (name, treatment, kind, place, variable, default) = line.split('\t').collect_tuple()?;
        let ((section, key), default) = (place.split_once('.')?, Some(default).filter(|text| *text != "-"));
        Some(Setting { name, is_unsupported: treatment == "warning", kind, section, key, variable, default })
    })
}

impl Setting {
    fn given(&self, config: &Config) -> Option<String> {
        config.get(self.section, self.key, &[self.variable])
    }

    fn typed(&self, text: Option<&str>) -> Value {
        let (path, items) = (|text: &str| Value::from(expand_path(text).to_string_lossy()), text.unwrap_or_default());
        match self.kind {
            "list" => items.split(',').map(str::trim).filter(|item| !item.is_empty()).collect(),
            "paths" => items.split_terminator(':').map(path).collect(),
            "bool" => text.and_then(value::boolean).into(),
            "int" => text.and_then(|text| text.parse::<i64>().ok()).into(),
            "path" => text.map(path).into(),
            _ => text.into(),
        }
    }
}

impl Config {
    /// A setting by the name that `ansible-config` gives it, such as `DEFAULT_BECOME_USER`.
    pub fn by_name(&self, name: &str) -> Option<Value> {
        let setting = all().find(|setting| setting.name == name)?;
        Some(setting.typed(setting.given(self).as_deref().or(setting.default)))
    }

    /// A warning for each setting that would change what Ansible does, and that has no effect here.
    pub fn unsupported_settings(&self) -> Vec<String> {
        let warning = |setting: Setting| {
            let given = setting.given(self).filter(|text| !text.is_empty())?;
            // It only silences a warning that is never given here.
            let is_usual = given == "auto_silent" || setting.typed(Some(&given)) == setting.typed(setting.default);
            let place = self.place(setting.section, setting.key, &[setting.variable])?;
            (!is_usual).then(|| format!("{place}: quorate does not support this setting, and ignores it"))
        };
        all().filter(|setting| setting.is_unsupported).filter_map(warning).collect()
    }

    pub fn ansible_version(&self) -> Result<AnsibleVersion> {
        let variables = [AnsibleVersion::VARIABLE];
        let Some(text) = self.get("quorate", "ansible_version", &variables) else {
            return Ok(AnsibleVersion::default());
        };
        match text.split('.').map(str::parse).try_collect::<u32, Vec<_>, _>().as_deref() {
            Ok(&[major @ (1 | 2), minor]) => Ok(AnsibleVersion([major, minor, 0])),
            Ok(&[major @ (1 | 2), minor, revision]) => Ok(AnsibleVersion([major, minor, revision])),
            _ => Err(Error::input(format!("expected a version of ansible-core such as 2.18, found `{text}`"))
                .within(self.place("quorate", "ansible_version", &variables).unwrap_or_default())),
        }
    }
}

/// The release of ansible-core that quorate behaves as, and reports in `ansible_version`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AnsibleVersion(pub [u32; 3]);

impl AnsibleVersion {
    const VARIABLE: &str = "QUORATE_ANSIBLE_VERSION";

    /// For a playbook that has refused this version.
    pub fn hint(self) -> String {
        let setting = format!("{}, or ansible_version under [quorate] in ansible.cfg", Self::VARIABLE);
        format!("quorate reports ansible-core {self}; to behave as another version, set {setting}")
    }
}

impl Default for AnsibleVersion {
    fn default() -> Self {
        Self([2, 19, 0])
    }
}

impl Display for AnsibleVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.0.iter().format("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> Config {
        Config::parse(text, "ansible.cfg".as_ref()).unwrap()
    }

    #[test]
    fn every_line_of_the_table_is_read() {
        assert_eq!(all().count(), include_str!("settings.tsv").lines().filter(|line| !line.starts_with('#')).count());
    }

    #[test]
    fn only_a_setting_that_would_matter_gets_a_warning() {
        let config = config("[defaults]\nnocows=1\nretry_files_enabled=No\nforks=3\nsu=yes\n");
        assert_eq!(
            config.unsupported_settings(),
            ["ansible.cfg:5: su: quorate does not support this setting, and ignores it"]
        );
        assert_eq!(config.by_name("DEFAULT_FORKS"), Some(3.into()));
    }

    #[test]
    fn a_version_has_two_or_three_numbers() {
        let version = |text| config(&format!("[quorate]\nansible_version={text}")).ansible_version();
        assert_eq!(version("2.17").unwrap().to_string(), "2.17.0");
        assert!(["2", "11.2", "2.x", ""].iter().all(|text| version(text).is_err()));
    }
}
