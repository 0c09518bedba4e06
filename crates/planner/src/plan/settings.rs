//! Works out the etcd settings that a host needs to run at its peer URLs.

use itertools::Itertools;

use super::Refusal;
use super::builder::{EtcdHost, PlanBuilder};
use crate::diagnose::DataDirState;
use crate::diagnose::addressing::is_loopback;
use crate::diagnose::configuration::is_forced;
use crate::endpoints::Endpoints;
use crate::member::Url;
use crate::observation::HostFacts;
use crate::service::Service;

/// Settings to write, by name. `None` removes a setting.
pub type Changes = Vec<(&'static str, Option<String>)>;

const ANY_ADDRESS: &str = "0.0.0.0";

/// With any of these, an empty member would not use the peer list that we give it.
const DISCOVERY_SETTINGS: [&str; 8] = [
    "discovery",
    "discovery-srv",
    "discovery-srv-name",
    "discovery-fallback",
    "discovery-proxy",
    "discovery-token",
    "discovery-endpoints",
    "proxy",
];

/// The settings with which an empty host starts as one of the members that are planned at this point.
pub fn for_start(builder: &PlanBuilder, target: EtcdHost, state: &str) -> Changes {
    let service = builder.service(target);
    let mut changes = for_urls(builder, target);
    let name = target.member_name();
    if name != service.name() {
        // The default data directory follows the name.
        changes.extend(service.path_for_etcd(&service.data_dir()).map(|path| ("data-dir", Some(path))));
        changes.push(("name", Some(name)));
    }
    changes.extend([
        ("initial-cluster", Some(builder.initial_cluster())),
        ("initial-cluster-state", Some(state.to_owned())),
    ]);
    changes.extend(DISCOVERY_SETTINGS.map(|key| (key, None)));
    only_new(service, target, changes)
}

/// For a member that starts with its data: changes only what no longer fits its host.
pub fn fit_to_host(builder: &mut PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    let service = builder.service(target);
    let mut changes = Changes::new();
    if target.host_status.has_moved() {
        check_scheme(target)?;
        changes = for_urls(builder, target);
        changes.push(("initial-cluster", moved_in_list(service, target)));
    }
    let changes = only_new(service, target, changes);
    builder.edit(target, "fit the settings to this host", |service| service.configure(&changes)).map(drop)
}

/// Refuses a host that is set up for TLS between peers, if its peer URL would be plain HTTP.
pub fn check_scheme(target: EtcdHost) -> Result<(), Refusal> {
    let Some(url) = would_lose_tls(target) else { return Ok(()) };
    Err(Refusal::cannot_change(
        target.name(),
        format!("its settings ask for TLS between peers, but in this cluster its peer URL would be {url}"),
        "quorate never turns https into http: move the members to https first, or give this host http peer URLs",
    ))
}

fn would_lose_tls<'a>(target: EtcdHost<'a>) -> Option<&'a Url> {
    let (service, wanted) = (&target.facts.service, &target.host_status.urls);
    let plain = wanted.first().filter(|_| !wanted.iter().any(Url::is_tls))?;
    let (advertised, listeners) = (urls(service, "initial-advertise-peer-urls"), urls(service, "listen-peer-urls"));
    let asks_for_tls = match (advertised.as_slice(), listeners.as_slice()) {
        // A member with certificates and no URLs already runs without TLS.
        ([], []) => {
            target.host_status.data_dir != DataDirState::Current
                && Endpoints::configured(service).peer_scheme == "https"
        }
        _ => {
            let keeps_listeners = listeners.iter().any(|url| serves_peers(url, plain));
            advertised.iter().any(Url::is_tls) || (listeners.iter().any(Url::is_tls) && !keeps_listeners)
        }
    };
    asks_for_tls.then_some(plain)
}

fn serves_peers(listener: &Url, peer: &Url) -> bool {
    listener.scheme == peer.scheme && (!is_loopback(listener) || listener.host == peer.host)
}

/// Adds the changes that every start needs, and drops those that change nothing. Of two changes to one setting, the
/// first counts.
fn only_new(service: &Service, target: EtcdHost, mut changes: Changes) -> Changes {
    for key in ["listen-peer-urls", "listen-client-urls", "listen-client-http-urls", "listen-metrics-urls"] {
        let old = urls(service, key);
        let new: Vec<_> = old.iter().map(|url| rebind(target, url)).collect();
        if old != new {
            changes.push((key, text(new)));
        }
    }
    if is_forced(service) {
        changes.push(("force-new-cluster", None));
    }
    changes.into_iter().unique_by(|(key, _)| *key).filter(|(key, value)| service.get(key) != value.as_deref()).collect()
}

/// The host's `initial-cluster` setting, with this member's new URLs.
fn moved_in_list(service: &Service, target: EtcdHost) -> Option<String> {
    let own = format!("{}=", service.name());
    let others =
        service.get("initial-cluster")?.split(',').filter(|entry| !entry.is_empty() && !entry.starts_with(&own));
    Some(others.map(str::to_owned).chain(target.host_status.urls.iter().map(|url| format!("{own}{url}"))).join(","))
}

fn urls(service: &Service, key: &str) -> Vec<Url> {
    Url::list(service.get(key).unwrap_or_default()).unwrap_or_default()
}

fn text(urls: impl IntoIterator<Item = Url>) -> Option<String> {
    Some(urls.into_iter().unique().join(","))
}

/// The address to listen on: the host's peer address, or 0.0.0.0 if that is not on one of its interfaces.
fn bindable(target: EtcdHost) -> String {
    let in_url = target.host_status.urls.iter().filter_map(Url::address);
    let mut addresses = in_url.chain(target.host_status.host.address.iter().flat_map(|text| text.parse()));
    let owned = addresses.find(|address| address.is_loopback() || target.facts.system.addresses.contains(address));
    let owned = owned.filter(|_| !target.facts.service.has_own_network());
    owned.map_or_else(|| ANY_ADDRESS.to_owned(), |address| address.to_string())
}

/// Moves a listener off an address that the host no longer has.
fn rebind(target: EtcdHost, url: &Url) -> Url {
    let addresses = &target.facts.system.addresses;
    let is_gone =
        |address| !addresses.is_empty() && !addresses.contains(&address) && !target.facts.service.has_own_network();
    match url.address() {
        Some(address) if !address.is_unspecified() && !address.is_loopback() && is_gone(address) => {
            url.with_host(bindable(target))
        }
        _ => url.clone(),
    }
}

/// Makes the host listen at its peer URLs, and serve clients as the other members do.
fn for_urls(builder: &PlanBuilder, target: EtcdHost) -> Changes {
    let service = builder.service(target);
    // The checks refuse such a host. This keeps the settings safe where there are none, as in `render`.
    let Some(peer) = target.host_status.urls.first().filter(|_| would_lose_tls(target).is_none()) else {
        return Changes::new();
    };
    let mut changes = vec![("initial-advertise-peer-urls", text(target.host_status.urls.clone()))];
    if !urls(service, "listen-peer-urls").iter().any(|url| serves_peers(url, peer)) {
        changes.push(("listen-peer-urls", text([peer.with_host(bindable(target))])));
    }
    let usual = client_url_form(builder, service, peer);
    if service.get("listen-client-urls").is_none() {
        let listeners = |form: &Url| {
            let on_loopback =
                (bindable(target) != ANY_ADDRESS && !is_loopback(peer)).then(|| form.with_host("127.0.0.1"));
            text([form.with_host(bindable(target))].into_iter().chain(on_loopback))
        };
        changes.push(("listen-client-urls", listeners(&usual)));
        let http = builder.status.replicas().find_map(|(_, facts)| facts.endpoints.http_url.as_ref());
        if let Some(http) =
            http.filter(|http| http.port != usual.port && service.get("listen-client-http-urls").is_none())
        {
            // A member's own HTTP port may be on loopback alone, and then stays so.
            let form = Url { scheme: usual.scheme.clone(), ..http.clone() };
            let is_private =
                |(_, facts): (_, &HostFacts)| urls(&facts.service, "listen-client-http-urls").iter().all(is_loopback);
            let value = if builder.status.replicas().all(is_private) { text([form]) } else { listeners(&form) };
            changes.push(("listen-client-http-urls", value));
        }
    }
    let advertised = urls(service, "advertise-client-urls");
    let is_own = |url: &Url| is_loopback(url) || target.host_status.host.is_called(&url.host);
    let was_its_peer_host =
        |url: &Url| target.host_status.entry.iter().flat_map(|entry| &entry.peer_urls).any(|old| old.host == url.host);
    let is_stale = |url: &Url| !is_own(url) && (url.address().is_some() || was_its_peer_host(url));
    if advertised.is_empty() {
        changes.push(("advertise-client-urls", text([usual.with_host(&peer.host)])));
    } else if advertised.iter().any(is_stale) {
        let moved = advertised.iter().map(|url| if is_stale(url) { url.with_host(&peer.host) } else { url.clone() });
        changes.push(("advertise-client-urls", text(moved)));
    }
    changes
}

/// The scheme and port for the client URLs that the settings lack: those of the client URLs that they have, or else
/// those of the other members. A host with a certificate gets https unless its own URLs say otherwise.
fn client_url_form(builder: &PlanBuilder, service: &Service, peer: &Url) -> Url {
    let is_public = |url: &Url| !is_loopback(url) || is_loopback(peer);
    let own = ["advertise-client-urls", "listen-client-urls"].into_iter().flat_map(|key| urls(service, key));
    if let Some(url) =
        own.filter(|url| is_public(url) && url.scheme.starts_with("http")).min_by_key(|url| !url.is_tls())
    {
        return url;
    }
    let others = builder.status.members.iter().flat_map(|member| &member.client_urls).find(|url| is_public(url));
    let mut form = others.cloned().unwrap_or(Url { scheme: "http".to_owned(), host: String::new(), port: 2379 });
    if Endpoints::configured(service).has_client_certificate() {
        "https".clone_into(&mut form.scheme);
    }
    form
}
