//! A password to encrypt with, and the vault ID that goes into the header.

use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use zeroize::Zeroizing;

use super::envelope::Envelope;
use super::password;

pub struct VaultKey {
    label: Option<String>,
    password: Zeroizing<Vec<u8>>,
}

impl VaultKey {
    pub(super) fn new(label: Option<&str>, password: &[u8]) -> Self {
        Self { label: label.map(str::to_owned), password: password.to_vec().into() }
    }

    pub(super) fn checked(id: &str, password: &[u8]) -> Result<Self> {
        if id.contains([';', '\n']) {
            return Err(Error::input("a vault ID cannot hold a semicolon or a line break"));
        }
        Ok(Self::new(Some(id).filter(|id| !matches!(*id, "" | "default")), password))
    }

    /// Reads `LABEL@SOURCE` or `SOURCE`, as `--vault-id` takes them.
    pub fn from_source(id: &str, ask: &dyn Ask) -> Result<Self> {
        let (label, source) = id.split_once('@').unwrap_or(("default", id));
        Self::checked(label, &password::read(label, source, ask)?)
    }

    pub fn encrypt(&self, plain: &[u8]) -> String {
        self.encrypt_with_salt(plain, rand::random::<[u8; 32]>().into())
    }

    pub(super) fn encrypt_with_salt(&self, plain: &[u8], salt: Vec<u8>) -> String {
        Envelope::seal(plain, &self.password, salt, self.label.clone()).to_string()
    }
}
