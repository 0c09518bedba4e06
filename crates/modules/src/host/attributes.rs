//! Owner, group, mode, SELinux label and `chattr` flags: what a task asks for, and what must change.

use std::fmt::Write;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_remote::quote;
use serde_json::{Map, Value as Json};

use super::{Fields, Mode, STATUS_FUNCTIONS, Status};
use crate::call::lossy;
use crate::call::with_arguments;
use crate::{Diff, ModuleContext, Parameter};

pub const PARAMETERS: &[Parameter] = &[
    Parameter::text("owner"),
    Parameter::text("group"),
    Parameter::mode("mode"),
    Parameter::text("seuser"),
    Parameter::text("serole"),
    Parameter::text("setype"),
    Parameter::text("selevel"),
    Parameter::text("attributes").aliases(&["attr"]),
    Parameter::flag("unsafe_writes"),
];

#[derive(Clone, Debug, Default)]
pub struct Attributes {
    pub owner: Option<String>,
    pub group: Option<String>,
    pub mode: Option<Mode>,
    /// The SELinux user, role, type and level; `_default` asks the policy.
    pub context: [Option<String>; 4],
    /// As `chattr` takes them.
    pub flags: Option<String>,
}

/// What must change on one file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    uid: Option<u32>,
    gid: Option<u32>,
    mode: Option<u32>,
    context: Option<String>,
    flags: Option<String>,
    /// An owner or group that does not exist yet, which only `--check` allows.
    pub warnings: Vec<String>,
}

impl Attributes {
    pub fn requested(call: &ModuleContext) -> Result<Self> {
        let text = |name| call.parameters.text(name).filter(|text| !text.is_empty()).map(str::to_owned);
        Ok(Self {
            owner: text("owner"),
            group: text("group"),
            mode: call.parameters.value("mode").map(Mode::parse).transpose()?,
            context: ["seuser", "serole", "setype", "selevel"].map(text),
            flags: text("attributes"),
        })
    }

    pub fn is_empty(&self) -> bool {
        let texts = [&self.owner, &self.group, &self.flags];
        self.mode.is_none() && texts.into_iter().chain(&self.context).all(Option::is_none)
    }

    /// The same attributes with owner and group as numbers, so that many files cost one look-up.
    pub async fn with_numeric_ids(&self, call: &ModuleContext) -> Result<Self> {
        let mut numeric = self.clone();
        for (database, name) in [(Database::Users, &mut numeric.owner), (Database::Groups, &mut numeric.group)] {
            if let Some(name) = name
                && let Some(id) = database.look_up(call, name).await?
            {
                *name = id.to_string();
            }
        }
        Ok(numeric)
    }

    /// Asks the host nothing more when the file is already right, unless `chattr` flags or default labels are wanted.
    pub async fn compare(&self, call: &ModuleContext, path: &str, status: &Status, umask: u32) -> Result<Changes> {
        let mut changes = Changes::default();
        let accounts = [
            (Database::Users, &self.owner, &status.owner, status.uid, &mut changes.uid),
            (Database::Groups, &self.group, &status.group, status.gid, &mut changes.gid),
        ];
        for (database, wanted, name, id, change) in accounts {
            let Some(wanted) = wanted.as_ref().filter(|_| wanted != name) else { continue };
            match database.look_up(call, wanted).await? {
                Some(found) => *change = (found != id).then_some(found),
                None => changes.warnings.push(format!("{}. Create it before this task", database.missing(wanted))),
            }
        }
        if let Some(mode) = self.mode.as_ref().filter(|_| !status.is_link()) {
            let bits = mode.applied_to(status.mode, status.is_directory(), umask);
            // chown clears the set-ID bits.
            let cleared = bits & 0o6000 != 0 && (changes.uid.is_some() || changes.gid.is_some());
            changes.mode = (bits != status.mode || cleared).then_some(bits);
        }
        if let Some(current) = &status.context {
            changes.context = Some(self.label(call, path, current).await?).filter(|label| label != current);
        }
        if let Some(flags) = self.flags.as_ref().filter(|_| !status.is_link()) {
            let listed = call.script("lsattr -d -- \"$1\"", &[path]).await?.text()?;
            changes.flags = flag_change(flags, listed.split(' ').next().unwrap_or_default());
        }
        Ok(changes)
    }

    async fn label(&self, call: &ModuleContext, path: &str, current: &str) -> Result<String> {
        let mut default = String::new();
        if self.context.iter().flatten().any(|part| part == "_default") {
            default = call.script("matchpathcon -n \"$1\"", &[path]).await?.text()?;
        }
        let parts =
            current.splitn(4, ':').zip(&self.context).enumerate().map(|(index, (current, wanted))| {
                match wanted.as_deref() {
                    Some("_default") if default.contains(':') => {
                        default.trim().splitn(4, ':').nth(index).unwrap_or(current)
                    }
                    None | Some("_default") => current,
                    Some(wanted) => wanted,
                }
            });
        Ok(parts.collect::<Vec<_>>().join(":"))
    }

    /// Commands that give `"$1"`, a new file, its owner, group and mode. It has those of the file that it replaces.
    pub(super) async fn commands_for_new_file(
        &self,
        call: &ModuleContext,
        old: Option<&Status>,
        umask: u32,
    ) -> Result<String> {
        let numeric = self.with_numeric_ids(call).await?;
        let [uid, gid] = [numeric.owner, numeric.group].map(|id| id?.parse().ok());
        let current = old.map_or(0o666 & !umask, |old| old.mode);
        // chown clears the set-ID bits even when it changes nothing.
        let keeps_account = |old: &&Status| uid.is_none_or(|id| id == old.uid) && gid.is_none_or(|id| id == old.gid);
        let kept = old.filter(keeps_account).map(|old| old.mode).filter(|mode| mode & 0o6000 != 0);
        let mode = self.mode.as_ref().map(|mode| mode.applied_to(current, false, umask)).or(kept);
        Ok(Changes { uid, gid, mode, ..Changes::default() }.commands("\"$1\""))
    }

    /// Those that can only be settled once a new file is in place.
    pub(super) fn labels_and_flags(&self) -> Self {
        Self { context: self.context.clone(), flags: self.flags.clone(), ..Self::default() }
    }
}

#[derive(Clone, Copy)]
enum Database {
    Users,
    Groups,
}

impl Database {
    /// `None` only under `--check`, where an earlier task might have made the account.
    async fn look_up(self, call: &ModuleContext, name: &str) -> Result<Option<u32>> {
        if let Ok(id) = name.parse() {
            return Ok(Some(id));
        }
        let database = match self {
            Self::Users => "passwd",
            Self::Groups => "group",
        };
        let entry = call.probe(&with_arguments("getent -- \"$1\" \"$2\"", &[database, name])).await?;
        match lossy(&entry.stdout).split(':').nth(2).and_then(|id| id.parse().ok()) {
            None if !call.check => Err(Error::failed(self.missing(name))),
            id => Ok(id),
        }
    }

    fn missing(self, name: &str) -> String {
        match self {
            Self::Users => format!("chown failed: failed to look up user {name}"),
            Self::Groups => format!("chgrp failed: failed to look up group {name}"),
        }
    }
}

/// The argument for `chattr`, if `current` (as `lsattr` prints it) is not what is wanted.
fn flag_change(wanted: &str, current: &str) -> Option<String> {
    let letters = wanted.trim_start_matches(['+', '-', '=']);
    let all_set = letters.chars().all(|flag| current.contains(flag));
    match wanted.chars().next()? {
        '+' => (!all_set).then(|| wanted.to_owned()),
        '-' => letters.chars().any(|flag| current.contains(flag)).then(|| wanted.to_owned()),
        _ => {
            // The extents flag belongs to the file system, which refuses to clear it.
            let kept = if current.contains('e') && !letters.contains('e') { "e" } else { "" };
            let others = current.chars().any(|flag| !"-e".contains(flag) && !letters.contains(flag));
            (others || !all_set).then(|| format!("={letters}{kept}"))
        }
    }
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// One shell command that makes the changes to the file that the shell word names.
    pub fn commands(&self, word: &str) -> String {
        let mut steps = Vec::new();
        let flags = self.flags.as_ref().map(|flags| format!("chattr {} -- {word}", quote(flags)));
        // An immutable file takes no other change, so flags are cleared first and set last.
        let clears = self.flags.as_ref().is_some_and(|flags| !flags.contains(['i', 'a']) || flags.starts_with('-'));
        steps.extend(flags.clone().filter(|_| clears));
        if self.uid.is_some() || self.gid.is_some() {
            let mut account = self.uid.map(|uid| format!("+{uid}")).unwrap_or_default();
            self.gid.inspect(|gid| _ = write!(account, ":+{gid}"));
            steps.push(format!("chown -h -- {account} {word}"));
        }
        // With fewer than five digits, chmod keeps a directory's set-ID bits.
        steps.extend(self.mode.map(|mode| format!("chmod -- {mode:05o} {word}")));
        steps.extend(self.context.as_ref().map(|label| format!("chcon -h -- {} {word}", quote(label))));
        steps.extend(flags.filter(|_| !clears));
        if steps.is_empty() { ":".to_owned() } else { steps.iter().join(" && ") }
    }

    /// Makes the changes, except under `--check`, and returns the file's status afterwards.
    pub async fn apply(&self, call: &ModuleContext, path: &str, status: &Status) -> Result<Status> {
        if self.is_empty() || call.check {
            return Ok(status.clone());
        }
        let script = format!("{STATUS_FUNCTIONS}{} && printf '\\0status\\0' && status \"$1\"", self.commands("\"$1\""));
        let printed = call.script(&script, &[path]).await?.checked()?.stdout;
        Fields::parse(&printed).status("status").ok_or_else(|| Error::failed(format!("{path} has disappeared")))
    }

    pub fn diff(&self, path: &str, status: &Status) -> Diff {
        let octal = |mode: u32| Json::from(format!("0{mode:03o}"));
        let rows = [
            ("attributes", Json::Null, self.flags.clone().map(Json::from)),
            ("group", status.gid.into(), self.gid.map(Json::from)),
            ("mode", octal(status.mode), self.mode.map(octal)),
            ("owner", status.uid.into(), self.uid.map(Json::from)),
            ("secontext", status.context.clone().into(), self.context.clone().map(Json::from)),
        ];
        property_diff(path, rows.into_iter().filter_map(|(name, before, after)| Some((name, before, after?))))
    }
}

/// A diff of a file's properties, each given with its value before and after.
pub fn property_diff<'a>(path: &str, rows: impl IntoIterator<Item = (&'a str, Json, Json)>) -> Diff {
    let (mut before, mut after) = (Map::new(), Map::new());
    for (name, old, new) in [("path", path.into(), path.into())].into_iter().chain(rows) {
        before.insert(name.to_owned(), old);
        after.insert(name.to_owned(), new);
    }
    Diff::text(path, format!("{:#}\n", Json::Object(before)), format!("{:#}\n", Json::Object(after)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_change_only_when_they_differ() {
        assert_eq!(flag_change("+i", "----i---e--"), None);
        assert_eq!(flag_change("-i", "--------e--"), None);
        assert_eq!(flag_change("i", "----i---e--"), None);
        assert_eq!(flag_change("+i", "--------e--").unwrap(), "+i");
        assert_eq!(flag_change("-ia", "----i---e--").unwrap(), "-ia");
        assert_eq!(flag_change("A", "----i---e--").unwrap(), "=Ae");
    }
}
