//! Checks host keys against known_hosts, asking the operator about new ones.

use std::collections::HashMap;
use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;
use russh::keys::{HashAlg, PublicKey, PublicKeyOrCertificate};
use tokio::sync::oneshot;

use super::known_hosts::{self, Entry, Known, Verdict};
use super::settings::{Settings, Strictness};
use super::text;

/// New keys are gathered into one question until none has come for this long.
const LULL: Duration = Duration::from_millis(700);

pub enum Decision {
    Accept,
    /// The key has changed, but checking is off: go on, and give this host no password.
    Distrust,
    Ask(PublicKey),
    Refuse(Error),
}

struct Question {
    line: String,
    answer: oneshot::Sender<Option<bool>>,
}

pub struct HostKeyChecker {
    ask: Arc<dyn Ask>,
    files: Mutex<HashMap<PathBuf, Arc<[Entry]>>>,
    /// Keys accepted during this run. They are kept here too, since known_hosts may not be writable.
    accepted: Mutex<HashMap<String, Entry>>,
    questions: Mutex<Vec<Question>>,
    /// Held while the operator is being asked anything.
    pub keyboard: tokio::sync::Mutex<()>,
}

impl HostKeyChecker {
    pub fn new(ask: Arc<dyn Ask>) -> Self {
        let (files, accepted, questions, keyboard) = Default::default();
        Self { ask, files, accepted, questions, keyboard }
    }

    pub fn known(&self, settings: &Settings) -> Result<Known> {
        let (name, principal) = (lookup_name(settings), bare_name(settings));
        let mut known = Known { principal, ..Known::default() };
        for path in settings.user_known_hosts.iter().chain(&settings.global_known_hosts) {
            for entry in self.file(path)?.iter() {
                if entry.is_about(&name) {
                    known.entries.push(entry.clone());
                } else if name != known.principal && entry.is_about(&known.principal) {
                    known.portless.push(entry.clone());
                }
            }
        }
        known.entries.extend(self.accepted.lock().get(&name).cloned());
        if let Some(path) = &settings.revoked_keys {
            known.entries.extend(revoked_keys(path)?);
        }
        Ok(known)
    }

    fn file(&self, path: &Path) -> Result<Arc<[Entry]>> {
        let mut files = self.files.lock();
        if let Some(entries) = files.get(path) {
            return Ok(entries.clone());
        }
        let content = text::read_if_present(path);
        let content = content.map_err(|cause| Error::input(format!("cannot read {}: {cause}", path.display())))?;
        let entries: Arc<[_]> = known_hosts::parse(&content, &path.into()).into();
        files.insert(path.to_owned(), entries.clone());
        Ok(entries)
    }

    pub fn decide(&self, settings: &Settings, known: &Known, offered: &PublicKeyOrCertificate) -> Decision {
        let (name, key) = (lookup_name(settings), offered.public_key());
        let place = |entry: &Entry| format!("{}:{}", entry.file.display(), entry.line);
        let refuse = |problem: String| Error::input(format!("the host key of {name} {problem} ({})", describe(&key)));
        match (known.judge(offered), settings.strictness) {
            (Verdict::Trusted, _) => Decision::Accept,
            (Verdict::Revoked(entry), _) => Decision::Refuse(refuse(format!("is revoked by {}", place(&entry)))),
            (Verdict::Changed(entry), Strictness::No) => {
                self.ask.warn(&format!(
                    "the host key of {name} has changed from the one at {}; going on because host key checking is \
                     off, but no password will be sent to it",
                    place(&entry)
                ));
                Decision::Distrust
            }
            (Verdict::Changed(entry), _) => {
                Decision::Refuse(refuse(format!("has changed from the one at {}", place(&entry))).hint(format!(
                    "someone may be intercepting the connection; if the host was rebuilt, forget its old key with \
                     `ssh-keygen -f {} -R {}`",
                    quote(&entry.file.to_string_lossy()),
                    quote(&name)
                )))
            }
            (Verdict::Unknown | Verdict::BadCertificate(_), Strictness::No)
            | (Verdict::Unknown, Strictness::AcceptNew) => {
                self.remember(settings, &key);
                Decision::Accept
            }
            (Verdict::BadCertificate(flaw), _) => Decision::Refuse(refuse(format!("has a certificate that {flaw}"))),
            (Verdict::Unknown, Strictness::Ask) => Decision::Ask(key),
            (Verdict::Unknown, Strictness::Yes) => Decision::Refuse(unknown(settings, &key)),
        }
    }

    /// Asks about this key together with those that other hosts show at about the same time.
    pub async fn confirm(self: &Arc<Self>, settings: &Settings, key: &PublicKey) -> Result<()> {
        let (answer, answered) = oneshot::channel();
        {
            let mut questions = self.questions.lock();
            questions.push(Question { line: format!("  {}  {}", lookup_name(settings), describe(key)), answer });
            if questions.len() == 1 {
                tokio::spawn(self.clone().ask_about_all());
            }
        }
        match answered.await.ok().flatten() {
            Some(true) => {
                self.remember(settings, key);
                Ok(())
            }
            Some(false) => Err(Error::input(format!("the host key of {} was not accepted", lookup_name(settings)))),
            None => Err(unknown(settings, key)),
        }
    }

    async fn ask_about_all(self: Arc<Self>) {
        let _keyboard = self.keyboard.lock().await;
        let mut count = 0;
        while std::mem::replace(&mut count, self.questions.lock().len()) != count {
            tokio::time::sleep(LULL).await;
        }
        let questions = std::mem::take(&mut *self.questions.lock());
        let lines = questions.iter().map(|question| &question.line).sorted().dedup().join("\n");
        let question = format!("These host keys are not known:\n{lines}\nTrust them and add them to known_hosts?");
        let ask = self.ask.clone();
        let answer = tokio::task::spawn_blocking(move || ask.confirm(&question)).await.ok().flatten();
        for question in questions {
            let _ = question.answer.send(answer);
        }
    }

    fn remember(&self, settings: &Settings, key: &PublicKey) {
        let name = lookup_name(settings);
        let Some(line) = known_hosts::line(&name, key, settings.hashes_names || !is_plain_name(&name)) else { return };
        let path = settings.user_known_hosts.first();
        let mut accepted = self.accepted.lock();
        if accepted.contains_key(&name) {
            return;
        }
        let file = path.map_or(Path::new("known_hosts"), PathBuf::as_path);
        accepted.extend(Entry::parse(&line, &file.into(), 0).map(|entry| (name.clone(), entry)));
        if let Some(Err(cause)) = path.map(|path| append(path, &line)) {
            self.ask.warn(&format!("cannot add the host key of {name} to {}: {cause}", file.display()));
        }
    }
}

fn bare_name(settings: &Settings) -> String {
    settings.destination.host_key_alias.as_ref().unwrap_or(&settings.destination.host).to_lowercase()
}

fn lookup_name(settings: &Settings) -> String {
    match settings.destination.port {
        port if port != 22 && settings.destination.host_key_alias.is_none() => {
            format!("[{}]:{port}", bare_name(settings))
        }
        _ => bare_name(settings),
    }
}

/// Whether a name, written out, would be read back as that name alone.
fn is_plain_name(name: &str) -> bool {
    name.chars().all(|character| character.is_alphanumeric() || "-_.:[]%".contains(character))
}

fn describe(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

fn unknown(settings: &Settings, key: &PublicKey) -> Error {
    let file = settings.user_known_hosts.first().map_or("known_hosts".into(), |path| path.to_string_lossy());
    let error = Error::input(format!("the host key of {} is not in {file} ({})", lookup_name(settings), describe(key)));
    error.hint(match settings.strictness {
        Strictness::Yes => "StrictHostKeyChecking is yes, so add the key to that file, for instance with ssh-keyscan",
        _ => "run this on a terminal to be asked, or accept new keys with --ssh-extra-args='-o StrictHostKeyChecking=accept-new'",
    })
}

fn append(path: &Path, line: &str) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    }
    let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
    let mut last = [b'\n'];
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    file.write_all(format!("{}{line}", if last == [b'\n'] { "" } else { "\n" }).as_bytes())
}

/// The file of RevokedHostKeys. One that cannot be read refuses every host, as it does in OpenSSH.
fn revoked_keys(path: &Path) -> Result<Vec<Entry>> {
    let unreadable =
        |cause: &dyn std::fmt::Display| Error::input(format!("RevokedHostKeys {}: {cause}", path.display()));
    let content = text::read(path).map_err(|cause| unreadable(&cause))?;
    if content.starts_with("SSHKRL") {
        return Err(unreadable(&"binary revocation lists are not supported; list the public keys, one a line"));
    }
    let lines = content.lines().map(|line| format!("@revoked * {line}")).join("\n");
    Ok(known_hosts::parse(&lines, &path.into()))
}
