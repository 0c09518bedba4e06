//! Ansible Vault: decrypts files and values, and remembers the plain text so that output can be masked.

mod envelope;
mod key;
mod password;

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use itertools::Itertools;
use minijinja::value::ValueKind;
use parking_lot::RwLock;
use quorate_base::text;

use super::{Config, Timestamp, Unsafe, Value, Vaulted, value};
use envelope::{Envelope, MAGIC};
pub use key::VaultKey;
use password::Password;
pub use password::PasswordRequest;
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};

/// Masking anything shorter would garble ordinary output, and so give the secret away.
const SHORTEST_SECRET: usize = 4;

/// Cheap to clone. The default has no passwords.
#[derive(Clone, Default)]
pub struct Vault {
    passwords: Arc<[Password]>,
    revealed: Arc<RwLock<HashSet<Arc<str>>>>,
    /// Present when variables from encrypted files load as [`Vault::MASK`], and set once one has.
    concealed: Option<Arc<AtomicBool>>,
}

pub struct Opened {
    pub text: String,
    pub encrypted: bool,
}

impl Vault {
    pub const MASK: &str = "********";

    pub fn unlock(request: &PasswordRequest, config: &Config, ask: &dyn Ask) -> Result<Self> {
        let passwords = password::gather(request, config, ask)?.into();
        Ok(Self { passwords, revealed: Arc::default(), concealed: request.conceal.then(Arc::default) })
    }

    pub fn has_passwords(&self) -> bool {
        !self.passwords.is_empty()
    }

    /// The key to encrypt with: the only password that was given, or the one with this vault ID.
    pub fn key(&self, id: Option<&str>) -> Result<VaultKey> {
        let chosen = self.passwords.iter().filter(|password| id.is_none_or(|id| password.label == id));
        let labels = || self.passwords.iter().map(|password| &password.label).join(", ");
        match (chosen.unique_by(|password| (&password.label, &*password.bytes)).collect_vec().as_slice(), id) {
            ([only], _) => VaultKey::checked(&only.label, &only.bytes),
            ([], Some(id)) => {
                Err(Error::input(format!("no password has the vault ID `{id}`; those given are: {}", labels())))
            }
            _ => Err(Error::input(format!("it is not clear which of these passwords to encrypt with: {}", labels()))
                .hint("give each its own vault ID, and name one with --encrypt-vault-id")),
        }
    }

    pub fn has_concealed(&self) -> bool {
        self.concealed.as_ref().is_some_and(|concealed| concealed.load(Ordering::Relaxed))
    }

    /// Every variable from an encrypted file passes through here.
    pub(super) fn protect(&self, value: &Value) -> Value {
        let Some(concealed) = &self.concealed else {
            self.remember(value);
            return value.clone();
        };
        concealed.store(true, Ordering::Relaxed);
        Value::from(Self::MASK)
    }

    pub fn is_encrypted(bytes: &[u8]) -> bool {
        bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start().starts_with(MAGIC.as_bytes())
    }

    /// The exact bytes of a file of any size, decrypted if need be, as `copy` and `template` want them.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        // A pipe or a device may have no end.
        let bytes = match path.is_file() {
            true => std::fs::read(path).map_err(|cause| text::unreadable(path, &cause))?,
            false => text::read_bytes(path)?,
        };
        if !Self::is_encrypted(&bytes) {
            return Ok(bytes);
        }
        let plain = self.decrypt(&text::decode(bytes, path)?).map_err(|error| error.at(path, 1))?;
        self.remember_text(&String::from_utf8_lossy(&plain));
        Ok(plain)
    }

    /// A file that is about to be parsed. If it was encrypted, the caller [protects](Self::protect) its values.
    pub(super) fn read_text(&self, path: &Path) -> Result<Opened> {
        let text = text::read(path)?;
        if !Self::is_encrypted(text.as_bytes()) {
            let mut lines = text.lines().zip(1..);
            let first = lines.find(|(content, _)| !matches!(content.trim(), "" | "---") && !content.starts_with('#'));
            if let Some((_, line)) = first.filter(|(content, _)| content.starts_with(MAGIC)) {
                return Err(Error::input("nothing may come before this vault header").at(path, line));
            }
            return Ok(Opened { text, encrypted: false });
        }
        let plain = self.decrypt(&text).map_err(|error| error.at(path, 1))?;
        Ok(Opened { text: text::decode(plain, path)?, encrypted: true })
    }

    pub(super) fn inline(&self, ciphertext: &str, path: &Path, line: usize) -> Value {
        let place = format!("{}:{line}", path.display());
        let vault = self.clone();
        Vaulted::value(ciphertext, move |ciphertext| {
            let plain = vault.decrypt(ciphertext).and_then(|plain| vault.reveal(plain));
            plain.map_err(|error| error.within(&place))
        })
    }

    /// Reads `{"__ansible_vault": …}` and `{"__ansible_unsafe": …}`.
    pub(super) fn untag(&self, key: &str, text: &str, path: &Path, line: usize) -> Option<Value> {
        match key {
            Vaulted::JSON_KEY => Some(self.inline(text, path, line)),
            Unsafe::JSON_KEY => Some(Unsafe::value(text)),
            _ => None,
        }
    }

    /// Decrypts with a password of the caller's, as the `unvault` filter does.
    pub fn open_with(&self, ciphertext: &str, password: &str) -> Result<String> {
        let plain = Envelope::parse(ciphertext)?.open(password.as_bytes());
        self.reveal(plain.ok_or_else(|| Error::input("the password does not decrypt this vault data"))?)
    }

    /// Encrypts, as the `vault` filter does. A fixed salt gives the same text every time.
    pub fn seal(plain: &str, password: &str, salt: Option<&str>, vault_id: &str) -> Result<String> {
        if password.is_empty() || salt == Some("") {
            return Err(Error::input("a vault password or salt cannot be empty"));
        }
        let key = VaultKey::checked(vault_id, password.as_bytes())?;
        Ok(salt
            .map_or_else(|| key.encrypt(plain.as_bytes()), |salt| key.encrypt_with_salt(plain.as_bytes(), salt.into())))
    }

    fn reveal(&self, plain: Vec<u8>) -> Result<String> {
        let plain = String::from_utf8(plain).map_err(|_| Error::input("the decrypted value is not UTF-8 text"))?;
        self.remember_text(&plain);
        Ok(plain)
    }

    fn decrypt(&self, text: &str) -> Result<Vec<u8>> {
        Ok(self.decrypt_with_key(text)?.0)
    }

    /// Also gives the key that would encrypt it the same way again.
    pub fn decrypt_with_key(&self, text: &str) -> Result<(Vec<u8>, VaultKey)> {
        let envelope = Envelope::parse(text)?;
        let id = envelope.label.as_ref().map(|label| format!(" (vault ID `{label}`)")).unwrap_or_default();
        if self.passwords.is_empty() {
            return Err(Error::input(format!("this is encrypted{id}, and no vault password was given"))
                .hint("pass --ask-vault-pass, --vault-password-file FILE or --vault-id LABEL@SOURCE"));
        }
        let labelled_first =
            self.passwords.iter().sorted_by_key(|password| Some(&password.label) != envelope.label.as_ref());
        let plain = labelled_first.into_iter().find_map(|password| {
            Some((envelope.open(&password.bytes)?, VaultKey::new(envelope.label.as_deref(), &password.bytes)))
        });
        plain.ok_or_else(|| Error::input(format!("no vault password that was given decrypts this{id}")))
    }

    /// Counts every string inside `value` as a secret from now on.
    pub fn remember(&self, value: &Value) {
        match value.kind() {
            ValueKind::Map => value::entries(value).for_each(|(_, item)| self.remember(&item)),
            ValueKind::Seq => value.try_iter().into_iter().flatten().for_each(|item| self.remember(&item)),
            ValueKind::String | ValueKind::Number => self.remember_text(&value.to_string()),
            _ if value.downcast_object_ref::<Timestamp>().is_some() => self.remember_text(&value.to_string()),
            _ => value.downcast_object_ref::<Unsafe>().into_iter().for_each(|text| self.remember_text(&text.0)),
        }
    }

    /// Line by line, since diffs break up longer text, and also as JSON and a shell's two kinds of quotes spell it.
    fn remember_text(&self, text: &str) {
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET);
        let mut revealed = self.revealed.write();
        for line in lines {
            let escaped = serde_json::Value::from(line).to_string();
            let escaped = &escaped[1..escaped.len() - 1];
            let (single, double) = (line.replace('\'', r"'\''"), escaped.replace('$', r"\$").replace('`', r"\`"));
            revealed.extend([line, escaped, &single, &double].map(Arc::from));
        }
    }

    /// Replaces every secret revealed so far.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let revealed = self.revealed.read();
        let found = revealed.iter().flat_map(|secret| text.match_indices(&**secret));
        let (mut masked, mut done) = (String::new(), 0);
        for (start, secret) in found.sorted_unstable() {
            if start >= done {
                masked.extend([&text[done..start], Self::MASK]);
            }
            done = done.max(start + secret.len());
        }
        if done == 0 { Cow::Borrowed(text) } else { Cow::Owned(masked + &text[done..]) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_secrets_leave_nothing_showing() {
        let vault = Vault::default();
        vault.remember(&Value::from(vec!["hunter2", "ter2000", "no", "line \"one\"\nline two"]));
        assert_eq!(vault.mask("no: hunter2000, hunter2."), "no: ********, ********.");
        assert_eq!(vault.mask(r#""line \"one\"\nline two""#), r#""********\n********""#);
        assert_eq!(vault.mask("plain"), "plain");
    }

    #[test]
    fn a_secret_is_masked_inside_shell_quotes() {
        let vault = Vault::default();
        vault.remember(&Value::from("it's $5"));
        assert_eq!(vault.mask(r#"'it'\''s $5' "it's \$5""#), r#"'********' "********""#);
    }
}
