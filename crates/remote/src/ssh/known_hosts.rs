//! The format of known_hosts, and what its lines say about a key.

use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};
use sha1::Sha1;

use super::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    HostKey,
    Authority,
    Revoked,
}

#[derive(Clone, Debug)]
enum Names {
    Patterns(String),
    Hashed { salt: Vec<u8>, hash: Vec<u8> },
}

#[derive(Clone, Debug)]
pub struct Entry {
    role: Role,
    names: Names,
    key: KeyData,
    pub file: Arc<Path>,
    pub line: usize,
}

#[derive(Debug)]
pub enum Verdict {
    Trusted,
    Unknown,
    /// Signed by a known authority, but not valid, for this reason.
    BadCertificate(&'static str),
    Changed(Entry),
    Revoked(Entry),
}

/// As OpenSSH does, skips lines that it cannot read.
pub fn parse(text: &str, file: &Arc<Path>) -> Vec<Entry> {
    let lines = text.lines().enumerate();
    lines.filter_map(|(index, line)| Entry::parse(line, file, index + 1)).collect()
}

/// A line for a new key.
pub fn line(name: &str, key: &PublicKey, hashed: bool) -> Option<String> {
    let key = key.to_openssh().ok()?;
    if !hashed {
        return Some(format!("{name} {key}\n"));
    }
    let salt: [u8; 20] = rand::random();
    Some(format!("|1|{}|{} {key}\n", STANDARD.encode(salt), STANDARD.encode(hash_name(name, &salt)?)))
}

fn hash_name(name: &str, salt: &[u8]) -> Option<Vec<u8>> {
    Some(Hmac::<Sha1>::new_from_slice(salt).ok()?.chain_update(name).finalize().into_bytes().to_vec())
}

impl Entry {
    pub fn parse(text: &str, file: &Arc<Path>, line: usize) -> Option<Self> {
        let mut words = text.split_whitespace();
        let (role, names) = match words.next()? {
            "@cert-authority" => (Role::Authority, words.next()?),
            "@revoked" => (Role::Revoked, words.next()?),
            word if word.starts_with(['#', '@']) => return None,
            names => (Role::HostKey, names),
        };
        let names = match names.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) {
            Some((salt, hash)) => {
                Names::Hashed { salt: STANDARD.decode(salt).ok()?, hash: STANDARD.decode(hash).ok()? }
            }
            None => Names::Patterns(names.to_lowercase()),
        };
        let key = PublicKey::from_bytes(&STANDARD.decode(words.nth(1)?).ok()?).ok()?.key_data().clone();
        Some(Self { role, names, key, file: file.clone(), line })
    }

    /// `name` is in lower case, as `host` or `[host]:port`.
    pub fn is_about(&self, name: &str) -> bool {
        match &self.names {
            Names::Patterns(patterns) => pattern::matches(patterns.split(','), name),
            Names::Hashed { salt, hash } => hash_name(name, salt).as_ref() == Some(hash),
        }
    }
}

/// The entries about one host.
#[derive(Clone, Debug, Default)]
pub struct Known {
    pub entries: Vec<Entry>,
    /// For a port other than 22, those about the bare name. They can vouch for a key, but not contradict one.
    pub portless: Vec<Entry>,
    /// What a certificate must be made out to.
    pub principal: String,
}

impl Known {
    pub fn has_authority(&self) -> bool {
        self.all(Role::Authority).next().is_some()
    }

    pub fn has_key_for(&self, algorithm: &Algorithm) -> bool {
        let entries = if self.entries.is_empty() { &self.portless } else { &self.entries };
        entries.iter().filter(|entry| entry.role == Role::HostKey).any(|entry| match entry.key.algorithm() {
            Algorithm::Rsa { .. } => matches!(algorithm, Algorithm::Rsa { .. }),
            other => other == *algorithm,
        })
    }

    pub fn judge(&self, offered: &PublicKeyOrCertificate) -> Verdict {
        let key = offered.public_key();
        let signer = offered.certificate().map(Certificate::signature_key);
        if let Some(entry) = self.all(Role::Revoked).find(|it| it.key == *key.key_data() || Some(&it.key) == signer) {
            return Verdict::Revoked(entry.clone());
        }
        let vouched = offered.certificate().filter(|_| self.all(Role::Authority).any(|it| Some(&it.key) == signer));
        let flaw = match vouched.map(|certificate| self.flaw(certificate)) {
            Some(None) => return Verdict::Trusted,
            flaw => flaw.flatten(),
        };
        let is_this_key = |entry: &Entry| entry.role == Role::HostKey && entry.key == *key.key_data();
        if self.entries.iter().any(is_this_key) {
            return Verdict::Trusted;
        }
        match self.entries.iter().rfind(|entry| entry.role == Role::HostKey) {
            Some(entry) => Verdict::Changed(entry.clone()),
            None if self.portless.iter().any(is_this_key) => Verdict::Trusted,
            None => flaw.map_or(Verdict::Unknown, Verdict::BadCertificate),
        }
    }

    fn flaw(&self, certificate: &Certificate) -> Option<&'static str> {
        let principals = certificate.valid_principals();
        if !certificate.cert_type().is_host() || !certificate.critical_options().is_empty() {
            Some("is not a plain host certificate")
        } else if !principals.is_empty() && !pattern::matches(principals.iter().map(String::as_str), &self.principal) {
            Some("is made out to another name")
        } else if certificate.validate([&certificate.signature_key().fingerprint(HashAlg::Sha256)]).is_err() {
            Some("has expired, is not yet valid or has a bad signature")
        } else {
            None
        }
    }

    fn all(&self, role: Role) -> impl Iterator<Item = &Entry> {
        self.entries.iter().chain(&self.portless).filter(move |entry| entry.role == role)
    }
}
