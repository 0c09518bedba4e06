//! Issues certificates, and presents them to etcd.

mod authority;
pub mod ca_folder;
mod client;
mod p521;
mod reissue;
#[cfg(test)]
pub mod tests;

use std::fmt;

use quorate_base::error::{Error, Result};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

pub use authority::{Authority, Issued, single_use};
pub use client::{Names, client_config};

/// The PEM files for one end of a TLS connection, as read from a host.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Identity {
    pub ca: Option<Vec<u8>>,
    pub certificate: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Identity")
            .field("has_ca", &self.ca.is_some())
            .field("has_certificate", &self.certificate.is_some())
            .field("has_key", &self.key.is_some())
            .finish()
    }
}

/// Loads a key in PKCS#1, PKCS#8 or SEC1 form.
fn signing_key(pem: &[u8]) -> Result<std::sync::Arc<dyn rustls::sign::SigningKey>> {
    if memchr::memmem::find(pem, b" ENCRYPTED PRIVATE KEY").or(memchr::memmem::find(pem, b"4,ENCRYPTED")).is_some() {
        return Err(Error::input("the private key is encrypted").hint("decrypt a copy with `openssl pkey`"));
    }
    let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| Error::input("no PEM private key found"))?;
    rustls::crypto::ring::sign::any_supported_type(&key)
        .map_err(|_| Error::input("the private key is not RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519"))
}
