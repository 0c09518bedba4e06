//! Parses certificates, and checks their names, dates and signers.

use std::net::IpAddr;

use jiff::Timestamp;
use quorate_base::error::{Error, Result};
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use x509_parser::prelude::{ASN1Time, ExtendedKeyUsage, FromDer, GeneralName, X509Certificate, X509Version};

/// The fields of an X.509 certificate that decide whether etcd accepts it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Certificate {
    pub subject: String,
    pub issuer: String,
    pub common_name: Option<String>,
    /// The DNS names and addresses among its subject alternative names.
    pub names: Vec<String>,
    pub not_after: Timestamp,
    /// False if its extended key usage is for servers only.
    pub usable_as_client: bool,
    /// False if its extended key usage is for clients only.
    pub usable_as_server: bool,
    /// The certificate itself and then the intermediates that came with it, in DER.
    pub chain: Vec<Vec<u8>>,
}

/// Why a certificate is outside its validity period: it or one of its signers has expired or is not valid yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutOfDate {
    /// The subject of the intermediate or CA that is at fault, or `None` if it is the host's own certificate.
    pub signer: Option<String>,
    pub is_early: bool,
    /// When it becomes valid if `is_early`, and otherwise when it ends.
    pub date: Timestamp,
}

impl OutOfDate {
    fn of(certificate: &X509Certificate, now: Timestamp) -> Option<Self> {
        let (from, until) = (timestamp(certificate.validity().not_before), timestamp(certificate.validity().not_after));
        let signer = Some(certificate.subject().to_string());
        (now < from || until < now).then_some(Self {
            signer,
            is_early: now < from,
            date: if now < from { from } else { until },
        })
    }

    /// What is wrong with the certificate in `path`.
    pub fn explain(&self, path: &str) -> String {
        let fault = format!("{} {}", if self.is_early { "is not valid until" } else { "expired at" }, self.date);
        match &self.signer {
            Some(signer) => format!("the CA certificate {signer}, which {path} depends on, {fault}"),
            None => format!("{path} {fault}"),
        }
    }
}

impl Certificate {
    /// Reads the first certificate of a PEM file, and keeps the others as its intermediates.
    pub fn parse(pem: &[u8]) -> Result<Self> {
        Self::from_chain(certificates(pem)?.iter().map(|der| der.to_vec()).collect())
    }

    pub fn from_chain(chain: Vec<Vec<u8>>) -> Result<Self> {
        let leaf = decode(chain.first().map_or(&[], Vec::as_slice))?;
        let subject = leaf.subject().to_string();
        if leaf.version() != X509Version::V3 {
            return Err(Error::input(format!(
                "the certificate {subject} is X.509 version {}, and only version 3 is supported",
                leaf.version().0.saturating_add(1)
            ))
            .hint("issue it again with a subjectAltName extension"));
        }
        let common_name = leaf.subject().iter_common_name().find_map(|name| name.as_str().ok()).map(str::to_owned);
        let names = alternative_names(&leaf)?;
        let not_after = timestamp(leaf.validity().not_after);
        let allows = |is_listed: fn(&ExtendedKeyUsage) -> bool| {
            leaf.extended_key_usage()
                .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.any || is_listed(usage.value)))
        };
        let (usable_as_client, usable_as_server) =
            (allows(|usage| usage.client_auth), allows(|usage| usage.server_auth));
        let issuer = leaf.issuer().to_string();
        Ok(Self { subject, issuer, common_name, names, not_after, usable_as_client, usable_as_server, chain })
    }

    /// Every certificate of a CA file.
    pub fn parse_bundle(pem: &[u8]) -> Result<Vec<Self>> {
        let read = |der: &CertificateDer| {
            let ca = decode(der)?;
            let (subject, issuer) = (ca.subject().to_string(), ca.issuer().to_string());
            let not_after = timestamp(ca.validity().not_after);
            Ok(Self { subject, issuer, not_after, chain: vec![der.to_vec()], ..Self::default() })
        };
        certificates(pem)?.iter().map(read).collect()
    }

    /// The length of its validity period, in whole days.
    pub fn lifetime_days(&self) -> Option<i64> {
        let from = timestamp(decode(self.chain.first()?).ok()?.validity().not_before);
        Some(self.not_after.duration_since(from).as_hours() / 24)
    }

    pub fn dns_names(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| name.parse::<IpAddr>().is_err())
    }

    /// Whether a client that dials `host` would accept this certificate's names.
    pub fn covers(&self, host: &str) -> bool {
        if let Ok(address) = host.parse::<IpAddr>() {
            return self.names.iter().any(|name| name.parse() == Ok(address));
        }
        let host = host.trim_end_matches('.');
        self.names.iter().any(|name| match (name.strip_prefix("*."), host.split_once('.')) {
            (Some(domain), Some((label, rest))) => !label.is_empty() && domain.eq_ignore_ascii_case(rest),
            _ => name.trim_end_matches('.').eq_ignore_ascii_case(host),
        })
    }

    /// Whether signatures lead from this certificate to any in the bundle, whatever their dates.
    pub fn chains_to(&self, ca_pem: &[u8]) -> bool {
        self.has_path(ca_pem, |_| true)
    }

    /// Why whoever trusts `ca_pem` would refuse this certificate at `now` for its dates, or for those of its signers.
    pub fn out_of_date(&self, ca_pem: Option<&[u8]>, now: Timestamp) -> Option<OutOfDate> {
        if let Some(own) = OutOfDate::of(&decode(self.chain.first()?).ok()?, now) {
            return Some(OutOfDate { signer: None, ..own });
        }
        // A bundle may list a renewed CA beside the expired one, so one path that is in date is enough.
        let mut passed_over = None;
        let is_valid = self
            .has_path(ca_pem?, |signer| OutOfDate::of(signer, now).map(|fault| passed_over = Some(fault)).is_none());
        passed_over.filter(|_| !is_valid)
    }

    /// Whether signatures lead to the bundle through signers that `accepts` takes.
    fn has_path(&self, ca_pem: &[u8], mut accepts: impl FnMut(&X509Certificate) -> bool) -> bool {
        let bundle = certificates(ca_pem).unwrap_or_default();
        let anchors: Vec<_> = bundle.iter().filter_map(|der| decode(der).ok()).collect();
        let mut chain = self.chain.iter().map(|der| decode(der));
        let Some(Ok(leaf)) = chain.next() else { return false };
        let mut unused: Vec<_> = chain.flatten().filter(|intermediate| intermediate.is_ca()).collect();
        let mut reached = vec![leaf];
        while let Some(certificate) = reached.pop() {
            let mut vouches = |signer: &X509Certificate| has_signed(signer, &certificate) && accepts(signer);
            if anchors.iter().any(|anchor| *anchor == certificate || vouches(anchor)) {
                return true;
            }
            reached.extend(unused.extract_if(.., |intermediate| vouches(intermediate)));
        }
        false
    }
}

pub fn decode(der: &[u8]) -> Result<X509Certificate<'_>> {
    X509Certificate::from_der(der)
        .map(|(_, certificate)| certificate)
        .map_err(|error| Error::input(format!("not an X.509 certificate: {error}")))
}

pub fn timestamp(time: ASN1Time) -> Timestamp {
    // "No expiry" is written as the last second of 9999, which is just past what a timestamp holds.
    Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
}

/// Version 1 has no way to mark a CA, and old roots are often version 1.
pub fn may_sign(certificate: &X509Certificate) -> bool {
    certificate.is_ca() || certificate.version() == X509Version::V1
}

fn has_signed(issuer: &X509Certificate, certificate: &X509Certificate) -> bool {
    may_sign(issuer)
        && issuer.subject().as_raw() == certificate.issuer().as_raw()
        && certificate.verify_signature(Some(issuer.public_key())).is_ok()
}

fn alternative_names(certificate: &X509Certificate) -> Result<Vec<String>> {
    let extension = certificate
        .subject_alternative_name()
        .map_err(|error| Error::input(format!("the certificate's subjectAltName is malformed: {error}")))?;
    let names = extension.iter().flat_map(|extension| &extension.value.general_names);
    Ok(names
        .filter_map(|name| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(bytes)
                .map(IpAddr::from)
                .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
                .ok()
                .map(|address| address.to_canonical().to_string()),
            _ => None,
        })
        .collect())
}

/// Every certificate of a PEM file, of which there is at least one.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    // The parser's errors quote the input, which may be a file that holds the key as well.
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(Error::input("no PEM certificate found")),
        Ok(found) => Ok(found),
        Err(_) => Err(Error::input("a PEM block is cut short or is not base64")),
    }
}
