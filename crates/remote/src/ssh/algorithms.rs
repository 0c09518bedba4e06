//! Which algorithms are offered, and in what order.

use russh::keys::Algorithm;
use russh::{Preferred, cipher, kex, mac};

use super::pattern;

/// The cheapest sound one is first. sshd has OpenSSL's fast code for P-256, and only reference code for Curve25519.
const KEY_EXCHANGES: &[&str] = &[
    "ecdh-sha2-nistp256",
    "curve25519-sha256",
    "curve25519-sha256@libssh.org",
    "ecdh-sha2-nistp384",
    "ecdh-sha2-nistp521",
    "diffie-hellman-group14-sha256",
    "diffie-hellman-group16-sha512",
    "diffie-hellman-group18-sha512",
    "diffie-hellman-group-exchange-sha256",
];
const WEAK_KEY_EXCHANGES: &[&str] = &["diffie-hellman-group14-sha1", "diffie-hellman-group-exchange-sha1"];

const HOST_KEYS: &[&str] = &[
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "rsa-sha2-512",
    "rsa-sha2-256",
];
const WEAK_HOST_KEYS: &[&str] = &["ssh-rsa"];

const CIPHERS: &[&str] = &[
    "aes256-gcm@openssh.com",
    "aes128-gcm@openssh.com",
    "chacha20-poly1305@openssh.com",
    "aes256-ctr",
    "aes192-ctr",
    "aes128-ctr",
];
const WEAK_CIPHERS: &[&str] = &["aes256-cbc", "aes192-cbc", "aes128-cbc"];

const MACS: &[&str] =
    &["hmac-sha2-256-etm@openssh.com", "hmac-sha2-512-etm@openssh.com", "hmac-sha2-256", "hmac-sha2-512"];
const WEAK_MACS: &[&str] = &["hmac-sha1-etm@openssh.com", "hmac-sha1"];

/// The user's lists, as OpenSSH spells them.
#[derive(Clone, Debug)]
pub struct Algorithms {
    pub key_exchange: Option<String>,
    pub host_key: Option<String>,
    pub cipher: Option<String>,
    pub mac: Option<String>,
}

impl Algorithms {
    /// A host has keys of several types, so it is asked for one that known_hosts can vouch for.
    pub fn preferred(&self, is_known: impl Fn(&Algorithm) -> bool, wants_certificate: bool) -> Preferred {
        let mut host_keys =
            choose(self.host_key.as_deref(), HOST_KEYS, WEAK_HOST_KEYS, |name| Algorithm::new(name).ok());
        host_keys.sort_by_key(|algorithm| !is_known(algorithm));
        let mut key_exchanges = choose(self.key_exchange.as_deref(), KEY_EXCHANGES, WEAK_KEY_EXCHANGES, |name| {
            kex::Name::try_from(name).ok()
        });
        key_exchanges.extend([kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT]);
        Preferred {
            kex: key_exchanges.into(),
            host_key_certificates: if wants_certificate { host_keys.clone() } else { Vec::new() }.into(),
            key: host_keys.into(),
            cipher: choose(self.cipher.as_deref(), CIPHERS, WEAK_CIPHERS, |name| cipher::Name::try_from(name).ok())
                .into(),
            mac: choose(self.mac.as_deref(), MACS, WEAK_MACS, |name| mac::Name::try_from(name).ok()).into(),
            ..Preferred::DEFAULT
        }
    }
}

/// A list replaces the defaults, adds to them after `+` or `^`, or takes from them after `-`.
fn choose<T>(list: Option<&str>, defaults: &[&str], weak: &[&str], parse: impl Fn(&str) -> Option<T>) -> Vec<T> {
    let list = list.unwrap_or("+");
    let patterns = list.trim_start_matches(['+', '-', '^']).replace("-cert-v01@openssh.com", "");
    let is_listed = |name: &str| pattern::matches(patterns.split(','), name);
    let is_chosen = |name: &&&str| match list.chars().next() {
        Some('+' | '^') => defaults.contains(name) || is_listed(name),
        Some('-') => defaults.contains(name) && !is_listed(name),
        _ => is_listed(name),
    };
    defaults.iter().chain(weak).filter(is_chosen).filter_map(|name| parse(name)).collect()
}
