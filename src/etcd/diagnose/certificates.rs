//! Findings about a member's certificates.

use jiff::SignedDuration;

use super::{Code, Finding, Picture, Place};
use crate::etcd::observe::Node;

const CERTIFICATE_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub fn findings(picture: &Picture, place: &Place, node: &Node) -> Vec<Finding> {
    let (host, now) = (place.name(), picture.observation.taken);
    let renew = "renew it under the same CA, then quorate restart";
    let mut files: Vec<_> = node.certificates.iter().collect();
    files.dedup_by_key(|file| &file.path);
    let findings = files.into_iter().filter_map(|file| {
        let path = &file.path;
        Some(match &file.parsed {
            None => Code::BadCertificate.on(host, format!("{path} is missing"), "put it back"),
            Some(Err(error)) => Code::BadCertificate.on(host, format!("{path}: {error}"), renew),
            Some(Ok(parsed)) if parsed.not_after < now => {
                Code::BadCertificate.on(host, format!("{path} expired at {}", parsed.not_after), renew)
            }
            Some(Ok(parsed)) if parsed.not_after.duration_since(now) < CERTIFICATE_NOTICE => {
                Code::CertificateExpiry.on(host, format!("{path} expires at {}", parsed.not_after), renew)
            }
            Some(Ok(_)) => return None,
        })
    });
    findings.collect()
}
