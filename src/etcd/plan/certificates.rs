//! Checks a newcomer's certificates against the cluster's CA, and plans those that it lacks.

use std::path::PathBuf;

use itertools::Itertools;

use super::draft::{Draft, Target};
use super::settings::Changes;
use super::{Action, Refusal};
use crate::etcd::member::Url;
use crate::etcd::observe::CertificateFile;
use crate::etcd::site::{Contact, TlsFiles};

#[derive(Clone, Debug)]
pub struct Issue {
    pub files: TlsFiles,
    pub names: Vec<String>,
    pub ca_pem: Vec<u8>,
    pub ca_key: KeySource,
}

#[derive(Clone, Debug)]
pub enum KeySource {
    Local(PathBuf),
    Host { host: String, path: String },
}

fn refuse<T>(target: Target, cause: String) -> Result<T, Refusal> {
    Err(Refusal::Certificate { host: target.name().to_owned(), cause })
}

fn file<'a>(target: Target<'a>, is_peer: bool) -> Option<&'a CertificateFile> {
    target.node.certificates.iter().find(|file| file.is_peer == is_peer)
}

/// The certificates that the host has can be read, and have not expired.
pub fn in_date(draft: &Draft, target: Target) -> Result<(), Refusal> {
    for file in &target.node.certificates {
        let cause = match &file.parsed {
            Some(Err(error)) => format!("{}: {error}", file.path),
            Some(Ok(parsed)) if parsed.not_after < draft.picture.observation.taken => {
                format!("{} expired at {}", file.path, parsed.not_after)
            }
            _ => continue,
        };
        return Err(Refusal::Certificate { host: target.name().to_owned(), cause });
    }
    Ok(())
}

/// The host and `fellow` will accept each other as peers.
pub fn check(draft: &Draft, target: Target, fellow: Target) -> Result<(), Refusal> {
    in_date(draft, target)?;
    let (Some(own), Some(theirs)) = (file(target, true), file(fellow, true)) else { return Ok(()) };
    let (Some(Ok(certificate)), Some(url)) = (&own.parsed, target.place.urls.iter().find(|url| url.is_tls())) else {
        return Ok(());
    };
    if theirs.ca_pem.as_ref().is_some_and(|ca| !certificate.chains_to(ca)) {
        return refuse(
            target,
            format!("the certificate {} is not signed by the CA that {} trusts", own.path, fellow.name()),
        );
    }
    if let (Some(Ok(presented)), Some(ca)) = (&theirs.parsed, &own.ca_pem)
        && !presented.chains_to(ca)
    {
        return refuse(target, format!("its CA file would not accept the certificate of {}", fellow.name()));
    }
    if !certificate.names.is_empty() && !certificate.covers(&url.host) {
        return refuse(
            target,
            format!("the certificate {} is for {}, not for {}", own.path, certificate.names.join(", "), url.host),
        );
    }
    Ok(())
}

/// Issues what a newcomer lacks: where its settings expect it, or else where `model` keeps its own.
pub fn provide(draft: &mut Draft, target: Target, model: Target) -> Result<(), Refusal> {
    let (own, theirs) = (Contact::configured(draft.service(target)), &model.node.contact);
    let mut issued: Vec<TlsFiles> = Vec::new();
    for (is_peer, own, theirs) in
        [(true, own.peer_files, &theirs.peer_files), (false, own.client_files, &theirs.client_files)]
    {
        let is_set_up = own.certificate.is_some();
        if file(target, is_peer).is_some_and(|file| file.parsed.is_some())
            || (!is_set_up && theirs.certificate.is_none())
        {
            continue;
        }
        let renamed =
            |path: &Option<String>| path.as_ref().map(|path| with_host_name(path, model.name(), target.name()));
        let files = if is_set_up {
            own
        } else {
            TlsFiles { ca: theirs.ca.clone(), certificate: renamed(&theirs.certificate), key: renamed(&theirs.key) }
        };
        if !issued.iter().any(|other| other.certificate == files.certificate) {
            let issue = issue(draft, target, file(model, is_peer), files.clone())?;
            draft.step(target.name(), Action::Issue(Box::new(issue)));
        }
        if !is_set_up {
            let changes = settings_like(draft, target, model, is_peer, &files);
            draft.edit(target, "use TLS as the members do", |service| service.configure(&changes))?;
        }
        issued.push(files);
    }
    Ok(())
}

/// kubespray names each file after its host.
fn with_host_name(path: &str, old: &str, new: &str) -> String {
    path.rsplit_once('/')
        .map_or_else(|| path.to_owned(), |(directory, file)| format!("{directory}/{}", file.replacen(old, new, 1)))
}

fn issue(draft: &Draft, target: Target, model: Option<&CertificateFile>, files: TlsFiles) -> Result<Issue, Refusal> {
    let on_member = draft.picture.holders().find_map(|(place, node)| {
        Some(KeySource::Host { host: place.name().to_owned(), path: node.network.ca_key.clone()? })
    });
    let ca_key = draft.terms.ca_key.clone().map(KeySource::Local).or(on_member);
    let (Some(ca_pem), Some(ca_key)) = (model.and_then(|model| model.ca_pem.clone()), ca_key) else {
        let path = files.certificate.unwrap_or_default();
        return refuse(
            target,
            format!("it has no certificate at {path}, and no member has the CA's key beside the CA file"),
        );
    };
    let advertised =
        Url::list(draft.service(target).get("advertise-client-urls").unwrap_or_default()).unwrap_or_default();
    let clients = advertised.into_iter().filter(|url| target.place.host.is_called(&url.host));
    let in_urls = target.place.urls.iter().cloned().chain(clients).map(|url| url.host);
    let names = [target.member_name(), target.name().to_owned()]
        .into_iter()
        .chain(in_urls)
        .chain(target.place.host.address.clone());
    let names = names.chain(["localhost", "127.0.0.1"].map(str::to_owned)).unique().collect();
    Ok(Issue { files, names, ca_pem, ca_key })
}

fn settings_like(draft: &Draft, target: Target, model: Target, is_peer: bool, files: &TlsFiles) -> Changes {
    let [ca, certificate, key, authenticate] = match is_peer {
        true => ["peer-trusted-ca-file", "peer-cert-file", "peer-key-file", "peer-client-cert-auth"],
        false => ["trusted-ca-file", "cert-file", "key-file", "client-cert-auth"],
    };
    let demands = model.node.service.get(authenticate).map(str::to_owned);
    let mut changes = vec![
        (ca, files.ca.clone()),
        (certificate, files.certificate.clone()),
        (key, files.key.clone()),
        (authenticate, demands),
    ];
    if !is_peer {
        let secured = |key| Some((key, Some(draft.service(target).get(key)?.replace("http://", "https://"))));
        changes.extend(["listen-client-urls", "advertise-client-urls"].into_iter().filter_map(secured));
    }
    changes
}
