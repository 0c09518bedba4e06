//! `ansible.cfg` and the `ANSIBLE_*` variables, which win over it.

use std::collections::HashMap;
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use quorate_base::text;

use super::value::{self, HashBehaviour};

/// Every getter takes a section, a key, and the environment variables that override them, of which the last set wins.
#[derive(Clone, Debug, Default)]
pub struct Config {
    file: Option<PathBuf>,
    entries: HashMap<(String, String), Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    text: String,
    line: usize,
}

struct Setting<'a> {
    text: String,
    /// The environment variable, or the file, line and key.
    place: String,
    /// What a relative path starts from.
    base: &'a Path,
}

impl Config {
    pub fn find(ask: &dyn Ask) -> Result<Self> {
        match locate(ask) {
            Some(path) => Self::parse(&text::read(&path)?, &path),
            None => Ok(Self::default()),
        }
    }

    /// The dialect of Python's `configparser`, with `;` comments allowed after a value.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let mut entries = HashMap::<_, Entry>::new();
        let mut section = None;
        let mut open: Option<((String, String), usize)> = None;
        for (raw, line) in text.lines().zip(1..) {
            let content = without_comment(raw).trim();
            let indent = raw.len() - raw.trim_start().len();
            let error = |message| Error::input(message).at(path, line);
            if content.is_empty() {
                continue;
            }
            if let Some(entry) = open.as_ref().filter(|open| indent > open.1).and_then(|open| entries.get_mut(&open.0))
            {
                entry.text.extend(["\n", content]);
            } else if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
                (section, open) = (Some(name), None);
            } else {
                let (key, value) = content.split_once(['=', ':']).ok_or_else(|| error("expected `key = value`"))?;
                let section = section.ok_or_else(|| error("a setting needs a section above it, such as [defaults]"))?;
                let name = (section.to_owned(), key.trim().to_lowercase());
                if entries.insert(name.clone(), Entry { text: value.trim().to_owned(), line }).is_some() {
                    return Err(Error::input(format!("`{}` is set twice in [{section}]", name.1)).at(path, line));
                }
                open = Some((name, indent));
            }
        }
        Ok(Self { file: Some(path.to_owned()), entries })
    }

    /// The `ansible.cfg` in use.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn setting(&self, section: &str, key: &str, variables: &[&str]) -> Option<Setting<'_>> {
        let from_variable =
            |&name: &&str| Some(Setting { text: env::var(name).ok()?, place: name.into(), base: Path::new("") });
        variables.iter().rev().find_map(from_variable).or_else(|| {
            let (file, entry) = (self.file()?, self.entries.get(&(section.to_owned(), key.to_owned()))?);
            let place = format!("{}:{}: {key}", file.display(), entry.line);
            Some(Setting { text: entry.text.clone(), place, base: file.parent()? })
        })
    }

    pub fn get(&self, section: &str, key: &str, variables: &[&str]) -> Option<String> {
        self.setting(section, key, variables).map(|setting| unquote(&setting.text).to_owned())
    }

    /// Where a setting is set, for messages.
    pub(super) fn place(&self, section: &str, key: &str, variables: &[&str]) -> Option<String> {
        Some(self.setting(section, key, variables)?.place)
    }

    pub fn flag(&self, section: &str, key: &str, variables: &[&str]) -> Result<Option<bool>> {
        self.typed(self.setting(section, key, variables), "true or false", value::boolean)
    }

    pub fn number<T: FromStr>(&self, section: &str, key: &str, variables: &[&str]) -> Result<Option<T>> {
        self.typed(self.setting(section, key, variables), "a number", |text| text.parse().ok())
    }

    pub fn overlap(&self) -> Result<HashBehaviour> {
        let setting = self.setting("defaults", "hash_behaviour", &["ANSIBLE_HASH_BEHAVIOUR"]);
        let overlap = self.typed(setting, "replace or merge", |text| match text {
            "replace" => Some(HashBehaviour::Replace),
            "merge" => Some(HashBehaviour::Merge),
            _ => None,
        });
        Ok(overlap?.unwrap_or_default())
    }

    fn typed<T>(&self, setting: Option<Setting>, expected: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(Setting { text, place, .. }) = setting.filter(|setting| !setting.text.is_empty()) else {
            return Ok(None);
        };
        let wrong = || Error::input(format!("expected {expected}, found `{text}`")).within(place);
        parse(unquote(text.trim())).map(Some).ok_or_else(wrong)
    }

    /// Items with commas between them.
    pub fn list(&self, section: &str, key: &str, variables: &[&str]) -> Option<Vec<String>> {
        Some(items(&self.setting(section, key, variables)?.text, ',').map(str::to_owned).collect())
    }

    /// A relative path in the file starts from the file's directory.
    pub fn path(&self, section: &str, key: &str, variables: &[&str]) -> Option<PathBuf> {
        self.split_paths(section, key, variables, '\0')?.pop()
    }

    /// A search path with colons, such as `roles_path`.
    pub fn paths(&self, section: &str, key: &str, variables: &[&str]) -> Option<Vec<PathBuf>> {
        self.split_paths(section, key, variables, ':')
    }

    /// `hostfile` is the name that Ansible 1 had for `inventory`.
    pub(super) fn inventory(&self) -> Option<Vec<PathBuf>> {
        self.split_paths("defaults", "inventory", &["ANSIBLE_HOSTS", "ANSIBLE_INVENTORY"], ',')
            .or_else(|| self.split_paths("defaults", "hostfile", &[], ','))
    }

    fn split_paths(&self, section: &str, key: &str, variables: &[&str], separator: char) -> Option<Vec<PathBuf>> {
        let Setting { text, base, .. } = self.setting(section, key, variables)?;
        Some(items(&text, separator).map(|path| base.join(text::expand_path(path))).collect())
    }
}

fn locate(ask: &dyn Ask) -> Option<PathBuf> {
    let named = env::var("ANSIBLE_CONFIG").ok().map(|path| text::expand_path(&path));
    let named = named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path });
    named.filter(|path| path.exists()).or_else(|| in_current_directory(ask)).or_else(|| {
        ["~/.ansible.cfg", "/etc/ansible/ansible.cfg"].map(text::expand_path).into_iter().find(|path| path.exists())
    })
}

/// The file can name programs to run, so one that any user could have planted is not read.
fn in_current_directory(ask: &dyn Ask) -> Option<PathBuf> {
    let path = Some(PathBuf::from("ansible.cfg")).filter(|path| path.exists())?;
    if Path::new(".").metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o002 != 0) {
        ask.warn("ignoring ./ansible.cfg, because anyone can write to this directory; ANSIBLE_CONFIG can name it");
        return None;
    }
    Some(path)
}

fn without_comment(line: &str) -> &str {
    if line.trim_start().starts_with(['#', ';']) {
        return "";
    }
    let comment = line.match_indices(';').find(|&(position, _)| line[..position].ends_with(char::is_whitespace));
    comment.map_or(line, |(position, _)| &line[..position])
}

fn items(text: &str, separator: char) -> impl Iterator<Item = &str> {
    text.split(separator).map(|item| unquote(item.trim())).filter(|item| !item.is_empty())
}

pub(super) fn unquote(text: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config> {
        Config::parse(text, Path::new("site/ansible.cfg"))
    }

    #[test]
    fn settings_are_typed_and_paths_start_from_the_file() {
        let text = "[defaults]\nForks: 20 ; many\nroles_path = roles:/opt/roles\ncheck = 'no'\nids = a,\n  b;c\n";
        let config = parse(text).unwrap();
        assert_eq!(config.number("defaults", "forks", &[]), Ok(Some(20)));
        assert_eq!(config.flag("defaults", "check", &[]), Ok(Some(false)));
        assert_eq!(config.list("defaults", "ids", &[]).unwrap(), ["a", "b;c"]);
        assert_eq!(config.paths("defaults", "roles_path", &[]).unwrap(), ["site/roles", "/opt/roles"].map(Path::new));
        assert_eq!(config.get("defaults", "forks", &["PATH"]), env::var("PATH").ok());
    }

    #[test]
    fn errors_have_a_line() {
        let wrong = parse("[defaults]\n\nforks = lots").unwrap().number::<u32>("defaults", "forks", &[]);
        assert_eq!(wrong.unwrap_err().message, "site/ansible.cfg:3: forks: expected a number, found `lots`");
        assert_eq!(parse("[a]\nb=1\nb=2").unwrap_err().message, "site/ansible.cfg:3: `b` is set twice in [a]");
    }
}
