//! The certificates that a host's etcd presents, and what else decides whether its peers accept them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use quorate_base::error::Error;

use super::HostFacts;
use crate::certificate::Certificate;

/// A certificate that etcd's settings name, as it was read from the host.
#[derive(Clone, Debug)]
pub struct CertificateFile {
    pub purpose: Purpose,
    pub path: String,
    /// `None` if the file is missing.
    pub parsed: Option<Result<Certificate, Error>>,
    pub ca_pem: Option<Vec<u8>>,
}

/// Which of etcd's settings names a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// `cert-file`
    Client,
    /// `peer-cert-file`
    Peer,
    /// `peer-client-cert-file`
    PeerClient,
}

/// A host's certificates, clock and routes, which decide whether TLS with its peers works. Whatever could not be read
/// is left out.
#[derive(Clone, Debug, Default)]
pub struct TlsFacts {
    /// How far the host's clock is ahead of ours.
    pub clock_offset: Option<SignedDuration>,
    /// For each other host's peer address, the address that this host's connections to it leave from.
    pub sources: BTreeMap<IpAddr, IpAddr>,
    /// For each source address that another host's certificate does not list, whether this host's resolver ties it
    /// to one of that certificate's DNS names.
    pub resolved_sources: BTreeMap<IpAddr, bool>,
}

impl CertificateFile {
    pub fn certificate(&self) -> Option<&Certificate> {
        self.parsed.as_ref()?.as_ref().ok()
    }
}

impl HostFacts {
    pub fn certificate_file(&self, purpose: Purpose) -> Option<&CertificateFile> {
        self.certificates.iter().find(|file| file.purpose == purpose)
    }

    /// The certificate that it presents when it dials a peer.
    pub fn dialling_file(&self) -> Option<&CertificateFile> {
        self.certificate_file(Purpose::PeerClient).or_else(|| self.certificate_file(Purpose::Peer))
    }

    /// What the host's clock showed when ours showed `ours`.
    pub fn clock(&self, ours: Timestamp) -> Timestamp {
        self.network.tls.clock_offset.and_then(|offset| ours.checked_add(offset).ok()).unwrap_or(ours)
    }
}
