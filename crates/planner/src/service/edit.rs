//! A change to one file on a host: shown as a diff, and made by a script that is safe to run again.

use std::sync::LazyLock;

use indexmap::IndexMap;
use itertools::Itertools;
use quorate_base::quote::quote;
use quorate_base::script::Script;
use regex::Regex;
use serde::ser::{Serialize, SerializeStruct, Serializer};
use sha2::{Digest, Sha256};

use super::host::{GATEWAY_SCRIPT, GUARD_DROP_IN, GUARD_SCRIPT, file_name};
use super::text;

/// A file's content before and after a change. `None` means that the file does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileEdit {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl FileEdit {
    pub fn new(path: impl Into<String>, before: Option<String>, after: Option<String>) -> Self {
        Self { path: path.into(), before, after }
    }

    pub fn reversed(&self) -> Self {
        Self::new(&self.path, self.after.clone(), self.before.clone())
    }

    /// Whether the file is the guard or the gateway's script, which are the same on every host.
    pub fn is_own_script(&self) -> bool {
        [GUARD_SCRIPT, GUARD_DROP_IN, GATEWAY_SCRIPT].contains(&file_name(&self.path))
    }

    /// A unified diff, with secrets masked.
    pub fn diff(&self) -> String {
        let side = |content: &Option<String>| match content {
            Some(content) => (self.path.as_str(), mask_secrets(&String::from_utf8_lossy(&text::encode(content)))),
            None => ("/dev/null", String::new()),
        };
        let ((old_name, old), (new_name, new)) = (side(&self.before), side(&self.after));
        similar::TextDiff::from_lines(&old, &new)
            .unified_diff()
            .context_radius(1)
            .header(old_name, new_name)
            .to_string()
    }

    /// A script for root that makes the edits in order, or none of them if a file has changed meanwhile.
    pub fn script(edits: &[Self]) -> String {
        let mut by_path: IndexMap<&str, Vec<&Self>> = IndexMap::new();
        for edit in edits {
            by_path.entry(&edit.path).or_default().push(edit);
        }
        let paths = by_path.keys().map(|path| quote(path)).join(" ");
        let mut script = Script::new().code(include_str!("scripts/edit.sh"));
        script = script.code(&format!("give_up() {{ unstage {paths}; exit 1; }}"));
        for (path, chain) in &by_path {
            let known =
                chain.iter().flat_map(|edit| [&edit.before, &edit.after]).map(|text| fingerprint(text.as_ref()));
            script = script.call("expect", &[path.to_string()].into_iter().chain(known.unique()).collect_vec());
        }
        let results = || by_path.iter().map(|(path, chain)| (*path, chain.last().and_then(|edit| edit.after.as_ref())));
        for (path, content) in results() {
            if let Some(text) = content {
                script = script.feed(&text::encode(text), "stage", &[path, &fingerprint(content)]).or_else("give_up");
            }
        }
        for (path, content) in results() {
            script = script.call("commit", &[path, &fingerprint(content)]).or_else("give_up");
        }
        if by_path.keys().any(|path| path.contains("/systemd/")) {
            script = script.code("systemctl daemon-reload");
        }
        script.finish()
    }
}

/// Files may hold secrets, so only the masked diff goes out.
impl Serialize for FileEdit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("FileEdit", 2)?;
        fields.serialize_field("path", &self.path)?;
        fields.serialize_field("diff", &self.diff())?;
        fields.end()
    }
}

fn fingerprint(content: Option<&String>) -> String {
    content.map_or("absent".to_owned(), |content| hex::encode(Sha256::digest(text::encode(content))))
}

/// Hides the values of settings that are named like secrets, and passwords in URLs.
pub(super) fn mask_secrets(text: &str) -> String {
    static SECRET: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r#"(?xi-u)
            (?<name> [\w-]* (?:passw|secret|credential|token|access_key|api_key|etcdctl_user) [\w-]* )
            (?<sign> "?[\ \t]*[=:][\ \t]* | [\ \t]+ )
            (?u: "[^"\n]*" | '[^'\n]*' | [^\s"']+ )
            | (?<user> ://(?u:[^/\s:@]+): ) (?u:[^/\s@,]+) @"#,
        )
    });
    let Ok(secret) = &*SECRET else { return String::new() };
    let mask = |found: &regex::Captures| match (found.name("name"), found.name("user")) {
        (Some(name), _) => {
            let (name, sign) = (name.as_str(), &found["sign"]);
            let is_prose = sign.trim().is_empty() && !name.starts_with('-');
            // The cluster token only tells clusters apart, and belongs in the plan.
            let is_public = name.to_lowercase().replace('_', "-").ends_with("cluster-token");
            if is_prose || is_public { found[0].to_owned() } else { format!("{name}{sign}********") }
        }
        (None, user) => format!("{}********@", user.map_or("", |user| user.as_str())),
    };
    secret.replace_all(text, mask).into_owned()
}
