//! Findings about certificates, and the reasons for which one member would refuse another's.

use std::net::IpAddr;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use quorate_base::words::list;

use super::{ClusterStatus, Code, Finding, HostStatus};
use crate::certificate::{Certificate, OutOfDate};
use crate::endpoints::is_true;
use crate::member::Url;
use crate::observation::{CertificateFile, HostFacts, Purpose};

pub const CERTIFICATE_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub fn findings(status: &ClusterStatus, host_status: &HostStatus, facts: &HostFacts) -> Vec<Finding> {
    let (host, now) = (host_status.name(), facts.clock(status.observation.taken));
    let findings = facts.certificates.iter().filter_map(|file| {
        let path = &file.path;
        let found = |code: Code, evidence, fault: &OutOfDate| code.on(host, evidence, fix_for(fault));
        match &file.parsed {
            None => Some(Code::BadCertificate.on(host, format!("{path} is missing"), "put it back")),
            Some(Err(error)) => Some(Code::BadCertificate.on(
                host,
                format!("{path}: {error}"),
                "issue it again under the same CA, then quorate restart",
            )),
            Some(Ok(_)) => match out_of_date(file, now) {
                Some(fault) => Some(found(Code::BadCertificate, fault.explain(path), &fault)),
                None => {
                    let soon = out_of_date(file, now.checked_add(CERTIFICATE_NOTICE).ok()?)?;
                    let what = soon.signer.as_ref().map_or(path.clone(), |ca| format!("the CA certificate {ca}"));
                    Some(found(Code::CertificateExpiry, format!("{what} expires at {}", soon.date), &soon))
                }
            },
        }
    });
    findings.unique_by(|finding| finding.evidence.clone()).collect()
}

fn fix_for(fault: &OutOfDate) -> &'static str {
    match fault {
        OutOfDate { is_early: true, .. } => "check this host's clock; if that is right, issue the certificate again",
        OutOfDate { signer: Some(_), .. } => {
            "quorate certs rotate-ca before it ends; or renew the CA's certificate with the same key on every host, then quorate restart"
        }
        OutOfDate { signer: None, .. } => "quorate certs renew",
    }
}

/// Why the certificate is not valid at `now`, if it is not. Its chain is checked against the host's own CA file.
pub fn out_of_date(file: &CertificateFile, now: Timestamp) -> Option<OutOfDate> {
    file.certificate()?.out_of_date(file.ca_pem.as_deref(), now)
}

/// Explains a lost quorum if too few voters have peer certificates that are in date, and names the hosts that do not.
pub fn quorum_cause(status: &ClusterStatus) -> Option<String> {
    let voters = status.replicas().filter(|(host_status, _)| !host_status.is_learner());
    let voters = voters.filter(|(host_status, _)| host_status.urls.iter().any(Url::is_tls)).collect_vec();
    let faults = voters.iter().filter_map(|(host_status, facts)| {
        let now = facts.clock(status.observation.taken);
        let mut files = facts.certificates.iter().filter(|file| file.purpose != Purpose::Client);
        files.find_map(|file| Some((host_status.name(), out_of_date(file, now)?.explain(&file.path))))
    });
    let faults = faults.collect_vec();
    let (host, example) = faults.first().filter(|_| voters.len() - faults.len() < status.quorum_status().quorum())?;
    let hosts = list(faults.iter().map(|(host, _)| host));
    Some(format!("the members refuse the peer certificates of {hosts} (on {host}, {example})"))
}

/// The names that a member accepts in its peers' certificates. An empty list, which is usual, accepts any name.
pub struct AllowedNames {
    pub common_names: Vec<String>,
    pub hostnames: Vec<String>,
}

impl AllowedNames {
    pub fn of(facts: &HostFacts) -> Self {
        let names = |key| {
            let names = facts.service.running(key).unwrap_or_default().split(',');
            names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
        };
        Self { common_names: names("peer-cert-allowed-cn"), hostnames: names("peer-cert-allowed-hostname") }
    }

    /// The setting that `certificate` does not satisfy, with its value.
    fn unmet_by(&self, certificate: &Certificate) -> Option<String> {
        let Self { common_names, hostnames } = self;
        if !common_names.is_empty() && !certificate.common_name.as_ref().is_some_and(|own| common_names.contains(own)) {
            Some(format!("the common name {} (peer-cert-allowed-cn)", common_names.join(" or ")))
        } else if !hostnames.is_empty() && !hostnames.iter().any(|name| certificate.covers(name)) {
            Some(format!("the name {} (peer-cert-allowed-hostname)", hostnames.join(" or ")))
        } else {
            None
        }
    }
}

/// A host and the facts gathered on it.
pub type Peer<'a> = (&'a HostStatus<'a>, &'a HostFacts);

/// etcd verifies the client certificate of a peer whenever it has a peer CA file.
fn verifies_peers(facts: &HostFacts) -> bool {
    facts.certificate_file(Purpose::Peer).is_some_and(|file| file.ca_pem.is_some())
}

/// Why `verifier` would reject the first host's peer certificates, whichever of the two opens the connection.
pub fn rejection((host_status, facts): Peer, (verifier_status, verifier): Peer, taken: Timestamp) -> Option<String> {
    let (url, verifier_name) = (host_status.urls.iter().find(|url| url.is_tls())?, verifier_status.name());
    let (serving, dialling) = (facts.certificate_file(Purpose::Peer)?, facts.dialling_file()?);
    let ca = verifier.certificate_file(Purpose::Peer).and_then(|file| file.ca_pem.as_deref());
    for (path, certificate) in
        [serving, dialling].into_iter().filter_map(|file| Some((&file.path, file.certificate()?)))
    {
        if ca.is_some_and(|ca| !certificate.chains_to(ca)) {
            let issuer = &certificate.issuer;
            return Some(format!(
                "the certificate {path} is not signed by the CA that {verifier_name} trusts; its issuer is {issuer}, \
                 and if that is an intermediate CA, its certificate must follow in the same file"
            ));
        }
        if let Some(fault) = certificate.out_of_date(ca, verifier.clock(taken)) {
            let fault = fault.explain(&format!("the certificate {path}"));
            return Some(format!("{fault}, and the clock of {verifier_name} shows {:.0}", verifier.clock(taken)));
        }
    }
    if let (path, Some(certificate)) = (&serving.path, serving.certificate()) {
        if !certificate.names.is_empty() && !certificate.covers(&url.host) {
            return Some(format!(
                "the certificate {path} is for {}, not for {}",
                certificate.names.join(", "),
                url.host
            ));
        }
        if !certificate.usable_as_server {
            return Some(format!("the certificate {path} lacks the extended key usage serverAuth"));
        }
    }
    let (path, certificate) = (&dialling.path, dialling.certificate().filter(|_| verifies_peers(verifier))?);
    if !certificate.usable_as_client {
        return Some(format!(
            "the certificate {path} lacks the extended key usage clientAuth, which it needs to dial peers"
        ));
    }
    let unmet = AllowedNames::of(verifier).unmet_by(certificate)?;
    Some(format!("the certificate {path} lacks {unmet}, which {verifier_name} demands"))
}

/// The source addresses of this host's connections to `other`.
pub fn sources<'a>(facts: &'a HostFacts, other: &'a HostStatus) -> impl Iterator<Item = IpAddr> + 'a {
    let addresses = other.urls.iter().flat_map(|url| {
        let resolved = facts.network.names.get(&url.host).filter(|found| !found.is_empty()).cloned();
        let given = || other.host.address.iter().flat_map(|address| address.parse()).collect();
        url.address().map(|address| vec![address]).or(resolved).unwrap_or_else(given)
    });
    addresses.filter_map(|address| facts.network.tls.sources.get(&address).copied())
}

/// Why `verifier` would reject the address that the first host connects from. From 3.2, if a peer's certificate has
/// subject alternative names, one of them must match or resolve to that address.
pub fn source_rejection((host_status, facts): Peer, (verifier_status, verifier): Peer) -> Option<String> {
    const SKIPS: [&str; 2] = ["peer-skip-client-san-verification", "experimental-peer-skip-client-san-verification"];
    let is_skipped = SKIPS.into_iter().any(|key| is_true(verifier.service.running(key)));
    let url = host_status.urls.iter().find(|url| url.is_tls())?;
    let own: Option<IpAddr> = url.address().or_else(|| host_status.host.address.as_ref()?.parse().ok());
    // Behind NAT, the other host does not see the source address that the routing table gives.
    let is_behind_nat = own.is_some_and(|own| !facts.system.addresses.contains(&own));
    if !verifies_peers(verifier) || is_skipped || is_behind_nat || verifier.service.version.series() < (3, 2) {
        return None;
    }
    let file = facts.dialling_file()?;
    let certificate = file.certificate().filter(|certificate| !certificate.names.is_empty())?;
    // A join makes the name in the peer URL resolve to the host's own address.
    let will_resolve = |source| Some(source) == own && certificate.covers(&url.host);
    let source = sources(facts, verifier_status)
        .find(|&source| !will_resolve(source) && verifier.network.tls.resolved_sources.get(&source) == Some(&false))?;
    Some(format!(
        "its connections to {} come from {source}, but the certificate {} is only for {}",
        verifier_status.name(),
        file.path,
        certificate.names.join(", ")
    ))
}
