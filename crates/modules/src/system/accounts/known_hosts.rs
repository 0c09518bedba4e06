use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use quorate_base::error::{Error, Result};
use sha1::Sha1;
use wildmatch::WildMatch;

use crate::system::shared::{STATE, echo, joined, single_line, wants_absent};
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static KNOWN_HOSTS: Module = Module::new("known_hosts", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required().aliases(&["host"]),
    Parameter::text("key"),
    Parameter::path("path").default("~/.ssh/known_hosts"),
    Parameter::flag("hash_host").default("no"),
    STATE,
];

struct Entry<'a> {
    /// `@cert-authority` or `@revoked`.
    marker: Option<&'a str>,
    hosts: &'a str,
    algorithm: &'a str,
    key: &'a str,
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let name = single_line("name", call.parameters.required("name")?)?.to_lowercase();
    let given = call.parameters.text("key").unwrap_or_default();
    let given = given.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect_vec();
    if given.is_empty() && !wants_absent(call) {
        return Err(Error::input("No key specified when adding a host"));
    }
    let path = call.parameters.required("path")?;
    let _lock = crate::host::lock_path(call, path).await;
    let file = HostFile::read(call, path).await?;
    let before = file.text()?.lines().map(str::to_owned).collect_vec();
    let mut lines = before.clone();
    let is_own =
        |line: &str, test: &dyn Fn(&Entry) -> bool| Entry::parse(line).is_some_and(|it| it.is_for(&name) && test(&it));
    if given.is_empty() {
        lines.retain(|line| !is_own(line, &|entry| entry.marker.is_none()));
    }
    for line in given {
        let new = Entry::parse(line).filter(|entry| entry.is_for(&name));
        let new = new.ok_or_else(|| Error::input("Host parameter does not match hashed host field in supplied key"))?;
        let is_same_kind = |old: &Entry| (old.marker, old.algorithm) == (new.marker, new.algorithm);
        let is_same = |old: &Entry| is_same_kind(old) && old.key == new.key;
        if wants_absent(call) {
            lines.retain(|old| !is_own(old, if new.marker.is_some() { &is_same } else { &is_same_kind }));
        } else if !lines.iter().any(|old| is_own(old, &is_same)) {
            lines.retain(|old| new.marker.is_some() || !is_own(old, &is_same_kind));
            lines.push(match call.parameters.flag("hash_host") {
                true => line.replacen(new.hosts, &hashed(&name, &rand::random::<[u8; 20]>()), 1),
                false => line.to_owned(),
            });
        }
    }
    let (outcome, saved) = match lines == before {
        true => (ModuleResult::new(false), file),
        false => {
            let outcome = file.save(call, joined(&lines).as_bytes(), &Save::default()).await?;
            (outcome, HostFile::read(call, path).await?)
        }
    };
    Ok(echo(call, outcome, &["name", "key", "path", "hash_host"]).describing(saved.status.as_ref()))
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_whitespace().peekable();
        let marker = words.next_if(|word| word.starts_with('@'));
        let (hosts, algorithm, key) = words.next_tuple()?;
        (!hosts.starts_with('#')).then_some(Self { marker, hosts, algorithm, key })
    }

    fn is_for(&self, name: &str) -> bool {
        if let Some((salt, _)) = self.hosts.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) {
            return BASE64_STANDARD.decode(salt).is_ok_and(|salt| hashed(name, &salt) == self.hosts);
        }
        let matches = |pattern: &str| WildMatch::new(&pattern.to_lowercase()).matches(name);
        self.hosts.split(',').any(matches) && !self.hosts.split(',').filter_map(|it| it.strip_prefix('!')).any(matches)
    }
}

fn hashed(name: &str, salt: &[u8]) -> String {
    let signer = Hmac::<Sha1>::new_from_slice(salt).expect("HMAC takes a key of any length");
    let digest = signer.chain_update(name).finalize().into_bytes();
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(digest))
}
