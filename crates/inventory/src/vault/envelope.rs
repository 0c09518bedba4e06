//! Vault's format, versions 1.1 and 1.2: AES-256-CTR and HMAC-SHA256, keyed by PBKDF2.

use std::fmt;

use aes::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use quorate_base::error::{Error, Result};
use sha2::Sha256;
use zeroize::Zeroizing;

pub const MAGIC: &str = "$ANSIBLE_VAULT;";
const ROUNDS: u32 = 10_000;
const BLOCK: usize = 16;
const BYTES_PER_LINE: usize = 40;

type Cipher = ctr::Ctr128BE<aes::Aes256>;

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

    pub fn seal(plain: &[u8], password: &[u8], salt: Vec<u8>, label: Option<String>) -> Self {
        let (mut cipher, signer) = derive(password, &salt);
        let padding = BLOCK - plain.len() % BLOCK;
        let mut ciphertext = [plain, &[padding as u8; BLOCK][..padding]].concat();
        cipher.apply_keystream(&mut ciphertext);
        let signature = signer.chain_update(&ciphertext).finalize().into_bytes().to_vec();
        Self { label, salt, signature, ciphertext }
    }

    /// Gives `None` if the password is wrong or the data was altered.
    pub fn open(&self, password: &[u8]) -> Option<Vec<u8>> {
        let (mut cipher, signer) = derive(password, &self.salt);
        signer.chain_update(&self.ciphertext).verify_slice(&self.signature).ok()?;
        let mut plain = self.ciphertext.clone();
        cipher.apply_keystream(&mut plain);
        let padding = usize::from(*plain.last()?);
        plain.truncate(plain.len().checked_sub(padding)?);
        Some(plain)
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.label {
            Some(label) => writeln!(formatter, "{MAGIC}1.2;AES256;{label}")?,
            None => writeln!(formatter, "{MAGIC}1.1;AES256")?,
        }
        let body = [&self.salt, &self.signature, &self.ciphertext].map(hex::encode).join("\n");
        body.as_bytes().chunks(BYTES_PER_LINE).try_for_each(|line| writeln!(formatter, "{}", hex::encode(line)))
    }
}

fn derive(password: &[u8], salt: &[u8]) -> (Cipher, Hmac<Sha256>) {
    let mut keys = Zeroizing::new([0; 80]);
    pbkdf2::pbkdf2_hmac::<Sha256>(password, salt, ROUNDS, keys.as_mut_slice());
    let (cipher_key, signing_key, counter) = (&keys[..32], &keys[32..64], &keys[64..]);
    let cipher = Cipher::new_from_slices(cipher_key, counter).expect("the lengths are those of AES-256");
    (cipher, Hmac::new_from_slice(signing_key).expect("HMAC takes a key of any length"))
}
