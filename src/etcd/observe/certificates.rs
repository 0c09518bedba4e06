//! Reads the certificates that a host's etcd presents.

use crate::error::{Error, Result};
use crate::etcd::site::{Contact, Site};
use crate::etcd::tls::Certificate;

#[derive(Clone, Debug)]
pub struct CertificateFile {
    pub is_peer: bool,
    pub path: String,
    /// `None` if the file is missing.
    pub parsed: Option<Result<Certificate, Error>>,
    pub ca_pem: Option<Vec<u8>>,
}

pub async fn read(site: &Site, contact: &Contact) -> Result<Vec<CertificateFile>> {
    let mut found = Vec::new();
    for (is_peer, files) in [(false, &contact.client_files), (true, &contact.peer_files)] {
        if let Some(path) = &files.certificate {
            let parsed = site.file(Some(path)).await?.map(|pem| Certificate::parse(&pem));
            found.push(CertificateFile {
                is_peer,
                path: path.clone(),
                parsed,
                ca_pem: site.file(files.ca.as_deref()).await?,
            });
        }
    }
    Ok(found)
}
