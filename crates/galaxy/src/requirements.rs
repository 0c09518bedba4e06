//! Reads `requirements.yml`, and the same requirements as they are typed on a command line.

use std::path::{Path, PathBuf};

use quorate_base::error::{Error, Result};
use quorate_base::text::expand_path;
use quorate_inventory::yaml::{self, Node};
use quorate_inventory::{Value, Vault};

use crate::versions::Range;

const DEEPEST_INCLUDE: usize = 16;

#[derive(Default)]
pub struct Requirements {
    pub roles: Vec<Role>,
    pub collections: Vec<Collection>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Role {
    /// The folder that it is installed as.
    pub name: String,
    pub source: Source,
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    pub source: Source,
    /// A range of versions, or for git a branch, tag or commit.
    pub version: Option<String>,
    /// The name or URL of the only Galaxy server to ask.
    pub server: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// `namespace.name`
    Galaxy(String),
    /// The URL may end in `#FOLDER`.
    Git(String),
    /// An archive.
    Url(String),
    /// An archive or a folder.
    Path(PathBuf),
}

impl Source {
    fn guess(text: &str) -> Self {
        if let Some(url) = text.strip_prefix("git+").or(Some(text).filter(|text| text.starts_with("git@"))) {
            Self::Git(url.to_owned())
        } else if let Some(path) = text.strip_prefix("file://") {
            Self::Path(path.into())
        } else if text.contains("://") {
            Self::Url(text.to_owned())
        } else if text.contains('/') || [".tar.gz", ".tgz", ".tar"].iter().any(|end| text.ends_with(end)) {
            Self::Path(expand_path(text))
        } else {
            Self::Galaxy(text.to_owned())
        }
    }
}

impl Requirements {
    /// A file that is a plain list has only roles.
    pub fn read(path: &Path) -> Result<Self> {
        let (file, mut found) = (yaml::load(path, &Vault::default())?, Self::default());
        if file.as_sequence().is_some() {
            found.roles = roles(&file, path, 0)?;
            return Ok(found);
        }
        for (key, list) in file.entries("roles and collections", path)? {
            match key.as_str() {
                Some("roles") => found.roles = roles(list, path, 0)?,
                Some("collections") => {
                    let collection = |node: &Node| Collection::of(node).map_err(|error| error.at(path, node.line));
                    found.collections = items(list, path)?.iter().map(collection).collect::<Result<_>>()?;
                }
                _ => return Err(Error::input("the only keys here are `roles` and `collections`").at(path, key.line)),
            }
        }
        Ok(found)
    }

    pub fn of_roles(typed: &[String]) -> Result<Self> {
        Ok(Self { roles: typed.iter().map(|text| Role::parse(text)).collect::<Result<_>>()?, ..Self::default() })
    }

    pub fn of_collections(typed: &[String]) -> Result<Self> {
        let collections = typed.iter().map(|text| Collection::parse(text)).collect::<Result<_>>()?;
        Ok(Self { collections, ..Self::default() })
    }
}

fn items<'a>(list: &'a Node, path: &Path) -> Result<&'a [Node]> {
    let items = list.as_sequence().or(list.is_null().then_some(&[]));
    items.ok_or_else(|| Error::input(format!("expected a list, found {}", list.describe())).at(path, list.line))
}

pub fn roles(list: &Node, path: &Path, depth: usize) -> Result<Vec<Role>> {
    let mut found = Vec::new();
    for node in items(list, path)? {
        match field(node, "include").map_err(|error| error.at(path, node.line))? {
            Some(_) if depth == DEEPEST_INCLUDE => {
                return Err(Error::input(format!("includes nest deeper than {DEEPEST_INCLUDE}")).at(path, node.line));
            }
            // As in Ansible, the path starts from the current directory.
            Some(other) => {
                found.extend(roles(&yaml::load(other.as_ref(), &Vault::default())?, other.as_ref(), depth + 1)?)
            }
            None => found.push(Role::of(node).map_err(|error| error.at(path, node.line))?),
        }
    }
    Ok(found)
}

/// YAML reads `version: 1.2` as a number, which is then taken as it prints.
pub fn field(node: &Node, key: &str) -> Result<Option<String>> {
    match node.get(key).filter(|value| !value.is_null()).map(|value| value.as_scalar().map(Value::to_string)) {
        Some(None) => Err(Error::input(format!("`{key}` must be text"))),
        text => Ok(text.flatten().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())),
    }
}

impl Role {
    /// `SOURCE[,VERSION[,NAME]]`
    fn parse(text: &str) -> Result<Self> {
        let mut parts = text.splitn(3, ',').map(|part| Some(part.trim().to_owned()).filter(|part| !part.is_empty()));
        let mut next = || parts.next().flatten();
        Self::new(&next().unwrap_or_default(), false, next(), next())
    }

    fn of(node: &Node) -> Result<Self> {
        if let Some(text) = node.as_str() {
            return Self::parse(text);
        }
        let name = field(node, "name")?.or(field(node, "role")?);
        let is_git = match field(node, "scm")?.as_deref() {
            None => false,
            Some("git") => true,
            Some(other) => return Err(Error::input(format!("scm: only git is supported, not `{other}`"))),
        };
        match (field(node, "src")?, name) {
            (Some(source), name) => Self::new(&source, is_git, field(node, "version")?, name),
            (None, Some(name)) if name.contains(',') => Self::parse(&name),
            (None, Some(name)) => Self::new(&name, is_git, field(node, "version")?, None),
            (None, None) => Err(Error::input("a role needs `src` or `name`")),
        }
    }

    fn new(source: &str, is_git: bool, version: Option<String>, name: Option<String>) -> Result<Self> {
        let last = source.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        let last = [".git", ".tar.gz", ".tgz", ".tar"].iter().fold(last, |last, end| last.trim_end_matches(end));
        let name = name.unwrap_or_else(|| last.to_owned());
        if name.is_empty() || name.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(Error::input(format!("`{name}` cannot be the name of a role")));
        }
        let source = match Source::guess(source) {
            git @ Source::Git(_) => git,
            _ if is_git => Source::Git(source.to_owned()),
            Source::Url(url) if url.ends_with(".git") || (url.contains("github.com/") && !url.contains(".tar")) => {
                Source::Git(url)
            }
            other => other,
        };
        Ok(Self { name, source, version })
    }
}

impl Collection {
    /// `NAMESPACE.NAME[:RANGE]`, `git+URL[,REVISION]`, or an archive or folder.
    pub fn parse(text: &str) -> Result<Self> {
        let (source, version) = match Source::guess(text) {
            Source::Git(whole) => match whole.rsplit_once(',') {
                Some((url, revision)) => (Source::Git(url.into()), Some(revision.into())),
                None => (Source::Git(whole), None),
            },
            Source::Galaxy(name) if let Some(at) = name.find([':', '<', '>', '=', '!']) => {
                (Source::Galaxy(name[..at].into()), Some(name[at..].trim_start_matches(':').into()))
            }
            source => (source, None),
        };
        Self { source, version, server: None }.checked()
    }

    fn of(node: &Node) -> Result<Self> {
        if let Some(text) = node.as_str() {
            return Self::parse(text);
        } else if node.get("signatures").is_some() {
            return Err(Error::input("quorate cannot check `signatures`").hint("install this one with ansible-galaxy"));
        }
        let (name, given_source, kind) = (field(node, "name")?, field(node, "source")?, field(node, "type")?);
        let is_from_galaxy = kind.as_deref().is_none_or(|kind| kind == "galaxy") && name.is_some();
        let (server, given_source) = if is_from_galaxy { (given_source, None) } else { (None, given_source) };
        let text = given_source.or(name).ok_or_else(|| Error::input("a collection needs `name` or `source`"))?;
        let found = match kind.as_deref() {
            None | Some("galaxy" | "url") => Self::parse(&text)?,
            Some("git") => Self::parse(&format!("git+{}", text.trim_start_matches("git+")))?,
            Some("file" | "dir" | "subdirs") => {
                Self { source: Source::Path(expand_path(&text)), version: None, server: None }
            }
            Some(other) => return Err(Error::input(format!("`{other}` is not a type of collection"))),
        };
        Self { version: field(node, "version")?.or(found.version), server, ..found }.checked()
    }

    fn checked(self) -> Result<Self> {
        if let Source::Galaxy(name) = &self.source {
            check_collection_name(name)?;
            Range::parse(self.version.as_deref().unwrap_or("*"))?;
        }
        Ok(self)
    }
}

/// The name becomes part of a path and of a URL, and may come from a server.
pub fn check_collection_name(name: &str) -> Result<()> {
    let is_word =
        |part: &str| !part.is_empty() && part.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    match name.split_once('.') {
        Some((namespace, rest)) if is_word(namespace) && is_word(rest) => Ok(()),
        _ => Err(Error::input(format!("`{name}` is not a collection's name, which is NAMESPACE.NAME"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_named_after_its_source() {
        let cases = [
            ("ann.ntp,1.2", "ann.ntp", Source::Galaxy("ann.ntp".into())),
            ("git+ssh://git@example.com/a/ntp.git,main", "ntp", Source::Git("ssh://git@example.com/a/ntp.git".into())),
            ("git@example.com:ntp.git,,time", "time", Source::Git("git@example.com:ntp.git".into())),
            ("https://example.com/ntp.tar.gz", "ntp", Source::Url("https://example.com/ntp.tar.gz".into())),
            ("https://github.com/ann/ntp", "ntp", Source::Git("https://github.com/ann/ntp".into())),
        ];
        for (text, name, source) in cases {
            let role = Role::parse(text).unwrap();
            assert_eq!((role.name.as_str(), role.source), (name, source));
        }
        assert!(["a.b,1,../c", "a.b,1,/etc", "", "git+x/.."].iter().all(|text| Role::parse(text).is_err()));
    }
}
