//! The passwords of `quorate vault`, which asks for one if none is given.

use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Config, PasswordRequest, Vault, VaultKey};
use zeroize::Zeroizing;

use crate::report::Terminal;

pub struct Passwords<'a> {
    pub config: &'a Config,
    pub request: PasswordRequest<'a>,
}

impl Passwords<'_> {
    pub fn for_decrypting(&self) -> Result<Vault> {
        self.unlock(&Terminal)
    }

    pub fn for_encrypting(&self, id: Option<String>) -> Result<VaultKey> {
        let id =
            id.or_else(|| self.config.get("defaults", "vault_encrypt_identity", &["ANSIBLE_VAULT_ENCRYPT_IDENTITY"]));
        self.unlock(&AskTwice)?.key(id.as_deref())
    }

    fn unlock(&self, ask: &dyn Ask) -> Result<Vault> {
        match Vault::unlock(&self.request, self.config, ask)? {
            vault if vault.has_passwords() => Ok(vault),
            _ => Vault::unlock(&PasswordRequest { prompt: true, ..self.request }, self.config, ask),
        }
    }
}

pub fn new_key(id: Option<String>) -> Result<VaultKey> {
    VaultKey::from_source(id.as_deref().unwrap_or("prompt"), &AskTwice)
}

/// A slip in a password that encrypts would lose the secret.
struct AskTwice;

impl Ask for AskTwice {
    fn confirm(&self, question: &str) -> Option<bool> {
        Terminal.confirm(question)
    }

    fn secret(&self, prompt: &str) -> Result<Zeroizing<String>> {
        let first = Terminal.secret(&format!("New {prompt}"))?;
        if first != Terminal.secret(&format!("Confirm new {prompt}"))? {
            return Err(Error::input("the two passwords differ"));
        }
        Ok(first)
    }

    fn warn(&self, message: &str) {
        Terminal.warn(message);
    }
}
