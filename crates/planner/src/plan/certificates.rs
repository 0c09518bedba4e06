//! Checks a new member's certificates against the cluster's CA, and plans those that it lacks.

use std::path::PathBuf;

use itertools::Itertools;

use super::builder::{EtcdHost, PlanBuilder};
use super::settings::{self, Changes};
use super::{Action, Refusal};
use crate::diagnose::DataDirState;
use crate::diagnose::certificates::{AllowedNames, out_of_date, rejection, source_rejection, sources};
use crate::endpoints::{Endpoints, TlsFiles};
use crate::member::Url;
use crate::observation::Purpose;

/// A certificate that the plan will issue for a host, and the CA that signs it.
#[derive(Clone, Debug)]
pub struct Issue {
    pub files: TlsFiles,
    pub common_name: String,
    pub names: Vec<String>,
    pub ca_pem: Vec<u8>,
    pub ca_key: KeySource,
    pub profile: Profile,
}

/// What a certificate is for, and how long it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    pub days: u16,
    /// Every certificate is valid for a client.
    pub is_for_server: bool,
}

impl Profile {
    /// For both ends of a connection, since etcd's peers use one certificate for both.
    pub const MEMBER: Self = Self { days: 3650, is_for_server: true };
    /// `kubeadm upgrade` and `kubeadm certs renew` renew these with the node's others.
    const KUBEADM_MEMBER: Self = Self { days: 365, ..Self::MEMBER };
    const KUBEADM_CLIENT: Self = Self { days: 365, is_for_server: false };
}

/// Where the CA's private key is.
#[derive(Clone, Debug)]
pub enum KeySource {
    Local(PathBuf),
    Host {
        host: String,
        path: String,
    },
    /// A folder on this machine that has the CA's certificate too, once the plan has made it.
    Folder(PathBuf),
}

impl std::fmt::Display for KeySource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Local(path) => write!(formatter, "{}", path.display()),
            Self::Host { host, path } => write!(formatter, "{path} on {host}"),
            Self::Folder(folder) => write!(formatter, "{}", folder.join("ca.key").display()),
        }
    }
}

fn refuse<T>(target: EtcdHost, cause: String) -> Result<T, Refusal> {
    Err(Refusal::Certificate { host: target.name().to_owned(), cause })
}

/// Refuses unless the host's certificates can be read, and are valid by its own clock.
pub fn in_date(builder: &PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    let now = target.facts.clock(builder.status.observation.taken);
    for file in &target.facts.certificates {
        if let Some(Err(error)) = &file.parsed {
            return refuse(target, format!("{}: {error}", file.path));
        }
        if let Some(fault) = out_of_date(file, now) {
            return refuse(target, fault.explain(&format!("the certificate {}", file.path)));
        }
    }
    Ok(())
}

/// Refuses unless `target` and `peer` will accept each other's certificates.
pub fn check(builder: &PlanBuilder, target: EtcdHost, peer: EtcdHost) -> Result<(), Refusal> {
    settings::check_scheme(target)?;
    in_date(builder, target)?;
    let missing = target.facts.certificates.iter().find(|file| file.parsed.is_none());
    if let Some(file) = missing.filter(|_| builder.status.authoritative.is_none()) {
        return refuse(
            target,
            format!("the certificate {} is missing, and there is no cluster whose CA could issue it", file.path),
        );
    }
    if !target.host_status.urls.iter().any(Url::is_tls) {
        return Ok(());
    }
    if peer.facts.endpoints.peer_self_signed.is_some() && target.facts.certificate_file(Purpose::Peer).is_some() {
        let cause = format!("it has peer-cert-file, and would refuse the self-signed certificate of {}", peer.name());
        let advice = Some("set peer-auto-tls in its place, as on the members".to_owned());
        return Err(Refusal::Unchangeable { host: target.name().to_owned(), cause, advice });
    }
    let (own, theirs, taken) =
        ((target.host_status, target.facts), (peer.host_status, peer.facts), builder.status.observation.taken);
    // A member whose outgoing connections are rejected still works over its peers' connections to it. So the source
    // address is checked only for a member that is new or has moved.
    let is_new = target.host_status.data_dir != DataDirState::Current || target.host_status.has_moved();
    let cause = rejection(own, theirs, taken)
        .or_else(|| source_rejection(own, theirs).filter(|_| is_new))
        .or_else(|| rejection(theirs, own, taken).map(|cause| format!("it would not accept {}: {cause}", peer.name())));
    cause.map_or(Ok(()), |cause| refuse(target, cause))
}

/// Issues the certificates that a new member lacks, at the paths in its settings or else at those that `model` uses.
pub fn provide(builder: &mut PlanBuilder, target: EtcdHost, model: EtcdHost) -> Result<(), Refusal> {
    let (own, theirs) = (Endpoints::configured(builder.service(target)), &model.facts.endpoints);
    let mut wanted = vec![(Purpose::Peer, own.peer_files, theirs.peer_files.clone())];
    wanted.extend(own.peer_client_files.map(|files| (Purpose::PeerClient, files, TlsFiles::default())));
    wanted.push((Purpose::Client, own.client_files, theirs.client_files.clone()));
    let mut issued: Vec<TlsFiles> = Vec::new();
    for (purpose, own, theirs) in wanted {
        let is_set_up = own.certificate.is_some();
        if target.facts.certificate_file(purpose).is_some_and(|file| file.parsed.is_some())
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
            let issue = issue(builder, target, model, purpose, files.clone())?;
            // The member's certificate goes last, since a rerun issues nothing once that is there.
            let health_check = kubeadm_health_check(&issue).filter(|_| purpose == Purpose::Client);
            for issue in health_check.into_iter().chain([issue]) {
                builder.step(target.name(), Action::IssueCertificate(Box::new(issue)));
            }
        }
        if !is_set_up {
            let changes = settings_like(builder, target, model, purpose, &files)?;
            builder.edit(target, "use TLS as the members do", |service| service.configure(&changes))?;
        }
        issued.push(files);
    }
    let changes = auto_tls_like(builder, target, theirs);
    builder.edit(target, "use TLS as the members do", |service| service.configure(&changes)).map(drop)
}

/// kubeadm itself reaches etcd with a client certificate that lies beside the server's.
fn kubeadm_health_check(server: &Issue) -> Option<Issue> {
    let directory = server.files.certificate.as_ref()?.strip_suffix("/server.crt")?;
    let path = |ending| Some(format!("{directory}/healthcheck-client.{ending}"));
    (server.profile == Profile::KUBEADM_MEMBER).then(|| Issue {
        files: TlsFiles { certificate: path("crt"), key: path("key"), ..server.files.clone() },
        common_name: "kube-etcd-healthcheck-client".to_owned(),
        names: Vec::new(),
        profile: Profile::KUBEADM_CLIENT,
        ..server.clone()
    })
}

fn auto_tls_like(builder: &PlanBuilder, target: EtcdHost, model: &Endpoints) -> Changes {
    let (own, mut changes) = (Endpoints::configured(builder.service(target)), Changes::new());
    if model.peer_self_signed.is_some() && own.peer_self_signed.is_none() && own.peer_files.certificate.is_none() {
        changes.push(("peer-auto-tls", Some("true".to_owned())));
    }
    if model.client_self_signed.is_some() && model.is_client_tls() && !own.has_client_certificate() {
        changes.push(("auto-tls", Some("true".to_owned())));
        changes.extend(client_urls_with_tls(builder, target));
    }
    changes
}

fn client_urls_with_tls(builder: &PlanBuilder, target: EtcdHost) -> Changes {
    let secured = |key| Some((key, Some(builder.service(target).get(key)?.replace("http://", "https://"))));
    ["listen-client-urls", "listen-client-http-urls", "advertise-client-urls"].into_iter().filter_map(secured).collect()
}

/// kubespray names each file after its host.
fn with_host_name(path: &str, old: &str, new: &str) -> String {
    path.rsplit_once('/')
        .map_or_else(|| path.to_owned(), |(directory, file)| format!("{directory}/{}", file.replacen(old, new, 1)))
}

fn issue(
    builder: &PlanBuilder,
    target: EtcdHost,
    model: EtcdHost,
    purpose: Purpose,
    files: TlsFiles,
) -> Result<Issue, Refusal> {
    let models_file = model.facts.certificate_file(if purpose == Purpose::Client { purpose } else { Purpose::Peer });
    let on_member =
        builder.status.replicas().chain([(target.host_status, target.facts)]).find_map(|(host_status, facts)| {
            Some(KeySource::Host { host: host_status.name().to_owned(), path: facts.network.ca_key.clone()? })
        });
    let ca_key = builder.plan_options.ca_key.clone().map(KeySource::Local).or(on_member);
    let (Some(ca_pem), Some(ca_key)) = (models_file.and_then(|file| file.ca_pem.clone()), ca_key) else {
        let path = files.certificate.unwrap_or_default();
        return refuse(
            target,
            format!("it has no certificate at {path}, and no member has the CA's key beside the CA file"),
        );
    };
    let (common_name, names, profile) = subject(builder, target, purpose)?;
    Ok(Issue { files, common_name, names, ca_pem, ca_key, profile })
}

/// The common name, the other names and the profile of a new certificate for this host.
pub fn subject(
    builder: &PlanBuilder,
    target: EtcdHost,
    purpose: Purpose,
) -> Result<(String, Vec<String>, Profile), Refusal> {
    let advertised =
        Url::list(builder.service(target).get("advertise-client-urls").unwrap_or_default()).unwrap_or_default();
    let clients = advertised.into_iter().filter(|url| target.host_status.host.is_called(&url.host));
    let in_urls = target.host_status.urls.iter().cloned().chain(clients).map(|url| url.host);
    let others = builder.status.hosts.iter().filter(|host_status| host_status.name() != target.name());
    let sources = others.flat_map(|host_status| sources(target.facts, host_status)).map(|address| address.to_string());
    let mut names = vec![target.member_name(), target.name().to_owned()];
    names.extend(in_urls.chain(target.host_status.host.address.clone()).chain(sources));
    names.extend(["localhost", "127.0.0.1"].map(str::to_owned));
    let (mut common_name, mut profile) = (target.name().to_owned(), Profile::MEMBER);
    if let Some(pod) = target.facts.service.static_pod() {
        (common_name, profile) = (pod.kubelet.node_name.clone(), Profile::KUBEADM_MEMBER);
        names.extend([common_name.clone(), "::1".to_owned()]);
    }
    if purpose != Purpose::Client {
        for (_, member) in builder.status.replicas() {
            let allowed = AllowedNames::of(member);
            common_name = choose(target, "peer-cert-allowed-cn", &allowed.common_names, &names)?.unwrap_or(common_name);
            names.extend(choose(target, "peer-cert-allowed-hostname", &allowed.hostnames, &names)?);
        }
    }
    Ok((common_name, names.into_iter().unique().collect(), profile))
}

/// The allowed name that the host's certificate should carry. A single name is one that all members share, but in a
/// longer list each name belongs to one host.
fn choose(target: EtcdHost, setting: &str, allowed: &[String], own: &[String]) -> Result<Option<String>, Refusal> {
    match (allowed, allowed.iter().find(|name| own.contains(name))) {
        ([], _) => Ok(None),
        (_, Some(name)) | ([name], None) => Ok(Some(name.clone())),
        _ => {
            refuse(target, format!("the members' {setting} lists {}, and none of the host's names", allowed.join(", ")))
        }
    }
}

fn settings_like(
    builder: &PlanBuilder,
    target: EtcdHost,
    model: EtcdHost,
    purpose: Purpose,
    files: &TlsFiles,
) -> Result<Changes, Refusal> {
    let ([ca, certificate, key], demands) = match purpose {
        Purpose::Client => (["trusted-ca-file", "cert-file", "key-file"], &["client-cert-auth"][..]),
        Purpose::Peer | Purpose::PeerClient => (
            ["peer-trusted-ca-file", "peer-cert-file", "peer-key-file"],
            &["peer-client-cert-auth", "peer-cert-allowed-cn", "peer-cert-allowed-hostname"][..],
        ),
    };
    let setting = |(key, path): (_, &Option<String>)| {
        let path = path.as_ref().map(|path| target.facts.service.path_for_etcd(path)).transpose();
        Ok((key, path.map_err(|error| Refusal::unchangeable(target.name(), error))?))
    };
    let mut changes: Changes = [(ca, &files.ca), (certificate, &files.certificate), (key, &files.key)]
        .into_iter()
        .map(setting)
        .collect::<Result<_, Refusal>>()?;
    changes.extend(demands.iter().filter_map(|&key| Some((key, Some(model.facts.service.get(key)?.to_owned())))));
    if purpose == Purpose::Client {
        changes.extend(client_urls_with_tls(builder, target));
    }
    Ok(changes)
}
