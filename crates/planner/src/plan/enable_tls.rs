//! Plans `certs enable`, which moves a plain cluster to mutual TLS. `bootstrap --tls` shares its settings.
//!
//! A member dials its peers with the TLS settings that it started with. So every member gets its certificate before any
//! peer URL becomes `https`.

use itertools::Itertools;

use super::builder::{EtcdHost, PlanBuilder};
use super::roll::{self, MemberChange, Pass, roll};
use super::settings::Changes;
use super::{Action, Issue, KeySource, NewCa, Plan, Refusal, certificates, checks};
use crate::endpoints::{Endpoints, TlsFiles};
use crate::member::Url;
use crate::observation::{CertificateFile, Purpose};
use crate::service::Service;

const DIRECTORY: &str = "/etc/etcd/pki";
const KUBEADM_DIRECTORY: &str = "/etc/kubernetes/pki/etcd";
const PEER_URLS: [&str; 3] = ["listen-peer-urls", "initial-advertise-peer-urls", "initial-cluster"];
const CLIENT_URLS: [&str; 3] = ["listen-client-urls", "advertise-client-urls", "listen-client-http-urls"];

pub fn enable(mut builder: PlanBuilder, ca: &NewCa, peers_only: bool) -> Result<Plan, Refusal> {
    let members = roll::order(&builder)?;
    let has_plain_peers = members.iter().any(|&target| has_plain_peer_url(target));
    let has_plain_clients = |target: EtcdHost| !peers_only && serves_plain_clients(&target.facts.service);
    let needs_for_peers = |target: EtcdHost| has_plain_peers && target.facts.service.get("peer-cert-file").is_none();
    let needs_for_clients =
        |target: EtcdHost| has_plain_clients(target) && target.facts.service.get("cert-file").is_none();
    if has_plain_peers {
        members.iter().try_for_each(|&target| check(target, ca))?;
    }
    if members.iter().any(|&target| needs_for_peers(target) || needs_for_clients(target)) {
        builder.plan.inputs.extend(ca.fingerprint());
        ca.prepare(&mut builder, &members, Vec::new());
    }
    // An interrupted run may have left a member listed at `https` that still listens for `http`.
    let pass = |title| Pass { title, check: |target| checks::can_run(target).and_then(|()| roll::same_series(target)) };
    roll(&mut builder, pass("Give a peer certificate to"), &members, needs_for_peers, |builder, target| {
        let mut change = MemberChange::default();
        let settings = give_certificate(builder, target, ca, &["peer-"], &mut change.before_stop)?;
        change.edit("use the certificate", builder.change(target, |service| service.configure(&settings))?);
        Ok(change)
    })?;
    roll(&mut builder, pass("Use TLS with the peers of"), &members, has_plain_peer_url, secure_peers)?;
    roll(&mut builder, pass("Use TLS with the clients of"), &members, has_plain_clients, |builder, target| {
        let mut change = MemberChange::default();
        let mut settings = secured_with_defaults(builder.service(target), CLIENT_URLS, 2379);
        if needs_for_clients(target) {
            settings.extend(give_certificate(builder, target, ca, &[""], &mut change.before_stop)?);
        }
        change.edit("serve clients over TLS", builder.change(target, |service| service.configure(&settings))?);
        Ok(change)
    })?;
    if members.iter().any(|&target| has_plain_clients(target)) {
        builder.plan.warnings.push(format!(
            "each member stops serving http in its last turn; from then on clients need https, {0}/ca.crt, and a \
             certificate such as {0}/client.crt. --peers-only leaves the clients as they are",
            ca.folder.display()
        ));
    }
    Ok(builder.finish_rolling(if peers_only {
        "use TLS between the members"
    } else {
        "use TLS with peers and clients"
    }))
}

/// The member list changes first, while there is surely a quorum. The member then stays in touch over the connections
/// that it opens itself, until it restarts.
fn secure_peers(builder: &mut PlanBuilder, target: EtcdHost) -> Result<MemberChange, Refusal> {
    let mut change = MemberChange::default();
    let Some(entry) = &target.host_status.entry else { return Ok(change) };
    let with_scheme = |scheme: &str| {
        entry.peer_urls.iter().map(|url| Url { scheme: scheme.to_owned(), ..url.clone() }).unique().collect_vec()
    };
    let update = |scheme| Action::Update { id: entry.id, urls: with_scheme(scheme) };
    change.before_stop.push(update("https"));
    change.undo_after_start.push(update("http"));
    let settings = secured_with_defaults(builder.service(target), PEER_URLS, 2380);
    change.edit("serve peers over TLS", builder.change(target, |service| service.configure(&settings))?);
    Ok(change)
}

/// Gives a host that is to found a cluster its certificate, and turns any URLs in its settings to `https`.
pub fn from_the_start(builder: &mut PlanBuilder, target: EtcdHost, ca: &NewCa) -> Result<(), Refusal> {
    check(target, ca)?;
    let lacking =
        ["peer-", ""].into_iter().filter(|side| target.facts.service.get(&format!("{side}cert-file")).is_none());
    let mut steps = Vec::new();
    let mut settings = give_certificate(builder, target, ca, &lacking.collect_vec(), &mut steps)?;
    steps.into_iter().for_each(|action| builder.step(target.name(), action));
    settings.extend(secured(builder.service(target), &[PEER_URLS, CLIENT_URLS].concat()));
    builder.edit(target, "use TLS", |service| service.configure(&settings)).map(drop)
}

/// Adds to `steps` the issue of one certificate for these `sides`, which are prefixes of the settings. Returns those.
fn give_certificate(
    builder: &PlanBuilder,
    target: EtcdHost,
    ca: &NewCa,
    sides: &[&str],
    steps: &mut Vec<Action>,
) -> Result<Changes, Refusal> {
    let service = builder.service(target);
    // A container may see no directory of the host but that of its data.
    let in_data_dir = format!("{}/pki", service.data_dir());
    let directory = [DIRECTORY, KUBEADM_DIRECTORY].into_iter().find(|path| service.path_for_etcd(path).is_ok());
    let directory = directory.unwrap_or(&in_data_dir);
    let name = target.name().replace('/', "_");
    let paths = ["quorate-ca.crt".to_owned(), format!("{name}.crt"), format!("{name}.key")];
    let paths = paths.map(|file| format!("{directory}/{file}"));
    let mut settings = Changes::new();
    for side in sides {
        let keys = match side.is_empty() {
            true => ["trusted-ca-file", "cert-file", "key-file", "client-cert-auth"],
            false => ["peer-trusted-ca-file", "peer-cert-file", "peer-key-file", "peer-client-cert-auth"],
        };
        for (key, path) in keys.into_iter().zip(&paths) {
            let inside = service.path_for_etcd(path).map_err(|error| Refusal::unchangeable(target.name(), error))?;
            settings.push((key, Some(inside)));
        }
        settings.push((keys[3], Some("true".to_owned())));
    }
    let [ca_file, certificate, key] = paths.map(Some);
    let files = TlsFiles { ca: ca_file, certificate, key };
    if Endpoints::configured(service).peer_files == files {
        // The peers use it already, so it must not be replaced from under them.
        let own = target.facts.certificate_file(Purpose::Peer).and_then(CertificateFile::certificate);
        return match own.is_none_or(|own| ca.has_signed(own)) {
            true => Ok(settings),
            false => Err(another_ca(target, ca)),
        };
    }
    if !sides.is_empty() {
        check_ciphers(target)?;
        let (common_name, names, profile) = certificates::subject(builder, target, Purpose::Peer)?;
        let ca_key = KeySource::Folder(ca.folder.clone());
        let issue = Issue { files, common_name, names, ca_pem: Vec::new(), ca_key, profile };
        steps.push(Action::IssueCertificate(Box::new(issue)));
    }
    Ok(settings)
}

fn secured(service: &Service, keys: &[&'static str]) -> Changes {
    let secure = |urls: &str| urls.replace("http://", "https://").split(',').unique().join(",");
    keys.iter().filter_map(|&key| Some((key, Some(secure(service.get(key)?))))).collect()
}

/// As [`secured`]. The first two keys default to `http` on localhost, so they are set even if they were not.
fn secured_with_defaults(service: &Service, keys: [&'static str; 3], port: u16) -> Changes {
    let unset = keys[..2].iter().filter(|key| service.get(key).is_none());
    let defaults = unset.map(|&key| (key, Some(format!("https://localhost:{port}"))));
    secured(service, &keys).into_iter().chain(defaults).collect()
}

fn has_plain_peer_url(target: EtcdHost) -> bool {
    let listed = target.host_status.entry.iter().flat_map(|entry| entry.peer_urls.clone());
    listed.chain(target.facts.configured_urls("listen-peer-urls")).any(|url| url.scheme == "http")
}

/// A plain listener on loopback beside one with TLS is the operator's choice, and stays.
fn serves_plain_clients(service: &Service) -> bool {
    let listeners = Url::list(service.get("listen-client-urls").unwrap_or_default()).unwrap_or_default();
    !listeners.iter().any(Url::is_tls) || listeners.iter().any(|url| url.scheme == "http" && !url.is_loopback())
}

/// Refuses a host whose peers would not accept it.
fn check(target: EtcdHost, ca: &NewCa) -> Result<(), Refusal> {
    if target.facts.endpoints.peer_self_signed.is_some() {
        return Err(Refusal::cannot_change(target.name(), "it has peer-auto-tls", "unset that first"));
    }
    match target.facts.certificate_file(Purpose::Peer) {
        Some(file) if !file.certificate().is_some_and(|own| ca.has_signed(own)) => Err(another_ca(target, ca)),
        _ => Ok(()),
    }
}

fn another_ca(target: EtcdHost, ca: &NewCa) -> Refusal {
    let cause = format!("its peer-cert-file is not from the CA in {}", ca.folder.display());
    Refusal::cannot_change(target.name(), cause, "name the folder that has that CA's ca.crt and ca.key")
}

/// The keys that quorate makes are ECDSA.
pub fn check_ciphers(target: EtcdHost) -> Result<(), Refusal> {
    match target.facts.service.get("cipher-suites") {
        Some(suites) if !suites.contains("ECDSA") => Err(Refusal::cannot_change(
            target.name(),
            "its cipher-suites has none for the ECDSA keys that quorate makes",
            "add TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 with `quorate config set`",
        )),
        _ => Ok(()),
    }
}
