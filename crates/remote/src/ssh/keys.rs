//! The operator's key files, each read and decrypted once for all hosts.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use russh::keys::{Certificate, PrivateKey, PublicKey, decode_secret_key};
use zeroize::Zeroizing;

use super::text;

const PASSPHRASE_ATTEMPTS: usize = 3;

pub struct KeyFile {
    pub path: PathBuf,
    /// Known without the passphrase, except for a PEM file with no `.pub` beside it.
    pub public: Option<PublicKey>,
    /// From the `-cert.pub` beside it.
    pub certificate: Option<Certificate>,
    encrypted: Option<Zeroizing<String>>,
    /// Unset while the file is locked, or if it only names a key that the agent holds.
    private: OnceLock<Result<Arc<PrivateKey>>>,
}

#[derive(Default)]
pub struct KeyFiles(Mutex<HashMap<PathBuf, Result<Arc<KeyFile>>>>);

impl KeyFiles {
    pub fn get(&self, path: &Path) -> Result<Arc<KeyFile>> {
        let mut files = self.0.lock();
        let read = || KeyFile::read(path).map(Arc::new).map_err(|error| error.within(path.display()));
        files.entry(path.to_owned()).or_insert_with(read).clone()
    }
}

impl KeyFile {
    fn read(path: &Path) -> Result<Self> {
        let mut file = Self {
            path: path.to_owned(),
            public: read_text(&with_suffix(path, ".pub")).ok().and_then(|text| PublicKey::from_openssh(&text).ok()),
            certificate: read_certificate(&with_suffix(path, "-cert.pub")).ok(),
            encrypted: None,
            private: OnceLock::new(),
        };
        let text = match read_text(path) {
            Err(_) if file.public.is_some() && !path.exists() => return Ok(file),
            outcome => outcome.map_err(Error::input)?,
        };
        if let Ok(public) = PublicKey::from_openssh(&text) {
            return Ok(Self { public: Some(public), ..file });
        }
        let container = PrivateKey::from_openssh(text.as_bytes()).ok();
        file.public = container.as_ref().map(|key| key.public_key().clone()).or(file.public);
        match container {
            // A key on a security token signs only through the agent.
            Some(key) if key.algorithm().as_str().starts_with("sk-") => {}
            Some(key) if key.is_encrypted() => file.encrypted = Some(text),
            None if text.contains("ENCRYPTED") => file.encrypted = Some(text),
            _ => {
                let key = decode_secret_key(&text, None);
                let key = key.map_err(|cause| Error::input(format!("not a private key that can be used: {cause}")))?;
                file.public = Some(key.public_key().clone());
                file.private = OnceLock::from(Ok(Arc::new(key)));
            }
        }
        Ok(file)
    }

    pub fn private(&self) -> Option<&Result<Arc<PrivateKey>>> {
        self.private.get()
    }

    pub fn is_locked(&self) -> bool {
        self.encrypted.is_some() && self.private.get().is_none()
    }

    /// Asks for the passphrase, unless that has been done. Blocks.
    pub fn unlock(&self, ask: &dyn Ask) {
        let Some(text) = &self.encrypted else { return };
        self.private.get_or_init(|| {
            for _ in 0..PASSPHRASE_ATTEMPTS {
                let passphrase = ask.secret(&format!("Passphrase for {}: ", self.path.display())).map_err(|_| {
                    Error::input("it is encrypted, and there is no terminal to ask on; load it with ssh-add")
                })?;
                if passphrase.is_empty() {
                    break;
                }
                if let Ok(key) = decode_secret_key(text, Some(&passphrase)) {
                    return Ok(Arc::new(key));
                }
            }
            Err(Error::input("the passphrase is wrong"))
        });
    }
}

pub fn read_certificate(path: &Path) -> Result<Certificate> {
    let text = read_text(path).map_err(|cause| Error::input(cause).within(path.display()))?;
    Certificate::from_openssh(&text)
        .map_err(|cause| Error::input(format!("{}: not a certificate: {cause}", path.display())))
}

fn read_text(path: &Path) -> io::Result<Zeroizing<String>> {
    Ok(Zeroizing::new(text::read(path)?.trim().to_owned()))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
