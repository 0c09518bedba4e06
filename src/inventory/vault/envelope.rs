//! Vault's format, versions 1.1 and 1.2: AES-256-CTR and HMAC-SHA256, keyed by PBKDF2.

use aes::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::error::{Error, Result};

pub const MAGIC: &str = "$ANSIBLE_VAULT;";
const ROUNDS: u32 = 10_000;

pub struct Envelope {
    pub label: Option<String>,
    salt: Vec<u8>,
    signature: Vec<u8>,
    ciphertext: Vec<u8>,
}

impl Envelope {
    pub fn parse(text: &str) -> Result<Self> {
        let damaged = || Error::input("the vault data is damaged or cut short");
        let (header, body) = text.trim_start().split_once('\n').ok_or_else(damaged)?;
        let fields: Vec<&str> = header.strip_prefix(MAGIC).ok_or_else(damaged)?.split(';').map(str::trim).collect();
        let ["1.1" | "1.2", "AES256", label @ ..] = fields.as_slice() else {
            return Err(Error::input("only vault formats 1.1 and 1.2, with AES256, can be read"));
        };
        let body = hex::decode(body.split_whitespace().collect::<String>()).map_err(|_| damaged())?;
        let mut parts = body.splitn(3, |&byte| byte == b'\n');
        let mut part = || parts.next().and_then(|part| hex::decode(part).ok()).ok_or_else(damaged);
        let label = label.first().map(|&label| label.to_owned());
        Ok(Self { label, salt: part()?, signature: part()?, ciphertext: part()? })
    }

    /// Gives `None` if the password is wrong or the data was altered.
    pub fn open(&self, password: &[u8]) -> Option<Vec<u8>> {
        let mut keys = Zeroizing::new([0; 80]);
        pbkdf2::pbkdf2_hmac::<Sha256>(password, &self.salt, ROUNDS, keys.as_mut_slice());
        let (cipher_key, signing_key, counter) = (&keys[..32], &keys[32..64], &keys[64..]);
        let signer = Hmac::<Sha256>::new_from_slice(signing_key).ok()?;
        signer.chain_update(&self.ciphertext).verify_slice(&self.signature).ok()?;

        let mut plain = self.ciphertext.clone();
        ctr::Ctr128BE::<aes::Aes256>::new_from_slices(cipher_key, counter).ok()?.apply_keystream(&mut plain);
        let padding = usize::from(*plain.last()?);
        plain.truncate(plain.len().checked_sub(padding)?);
        Some(plain)
    }
}
