//! The etcd settings that a host needs at its URLs.

use itertools::Itertools;

use super::Refusal;
use super::draft::{Draft, Target};
use crate::etcd::diagnose::addressing::is_loopback;
use crate::etcd::diagnose::setup::is_forced;
use crate::etcd::member::Url;
use crate::etcd::service::Service;

pub type Changes = Vec<(&'static str, Option<String>)>;

const ANY_ADDRESS: &str = "0.0.0.0";

/// These would send an empty member anywhere but to the peers that we name.
const OTHER_WAYS_IN: [&str; 8] = [
    "discovery",
    "discovery-srv",
    "discovery-srv-name",
    "discovery-fallback",
    "discovery-proxy",
    "discovery-token",
    "discovery-endpoints",
    "proxy",
];

/// For a host that starts empty into the draft's present seats.
pub fn for_start(draft: &Draft, target: Target, state: &str) -> Changes {
    let service = draft.service(target);
    let mut changes = for_urls(draft, target);
    let name = target.member_name();
    if name != service.name() {
        // The default data directory follows the name.
        changes.extend([("data-dir", Some(service.data_dir())), ("name", Some(name))]);
    }
    changes.extend([
        ("initial-cluster", Some(draft.initial_cluster())),
        ("initial-cluster-state", Some(state.to_owned())),
    ]);
    changes.extend(OTHER_WAYS_IN.map(|key| (key, None)));
    only_new(service, target, changes)
}

/// For a member that starts with its data: changes only what no longer fits its host.
pub fn fit_to_host(draft: &mut Draft, target: Target) -> Result<(), Refusal> {
    let service = draft.service(target);
    let mut changes = Changes::new();
    if target.place.has_moved() {
        changes = for_urls(draft, target);
        changes.push(("initial-cluster", moved_in_list(service, target)));
    }
    let changes = only_new(service, target, changes);
    draft.edit(target, "fit the settings to this host", |service| service.configure(&changes)).map(drop)
}

/// Adds what every start needs, and drops what is already so. Of two changes to one setting, the first counts.
fn only_new(service: &Service, target: Target, mut changes: Changes) -> Changes {
    for key in ["listen-peer-urls", "listen-client-urls"] {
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

/// The saved peer list with this member's new URLs.
fn moved_in_list(service: &Service, target: Target) -> Option<String> {
    let own = format!("{}=", service.name());
    let others =
        service.get("initial-cluster")?.split(',').filter(|entry| !entry.is_empty() && !entry.starts_with(&own));
    Some(others.map(str::to_owned).chain(target.place.urls.iter().map(|url| format!("{own}{url}"))).join(","))
}

fn urls(service: &Service, key: &str) -> Vec<Url> {
    Url::list(service.get(key).unwrap_or_default()).unwrap_or_default()
}

fn text(urls: impl IntoIterator<Item = Url>) -> Option<String> {
    Some(urls.into_iter().unique().join(","))
}

/// The host's own peer address, or any if that is not on one of its interfaces.
fn bindable(target: Target) -> String {
    let in_url = target.place.urls.iter().filter_map(Url::address);
    let mut addresses = in_url.chain(target.place.host.address.iter().flat_map(|text| text.parse()));
    let owned = addresses.find(|address| address.is_loopback() || target.node.machine.addresses.contains(address));
    owned.map_or_else(|| ANY_ADDRESS.to_owned(), |address| address.to_string())
}

/// Moves a listener off an address that the host no longer has.
fn rebind(target: Target, url: &Url) -> Url {
    let addresses = &target.node.machine.addresses;
    let is_gone = |address| !addresses.is_empty() && !addresses.contains(&address);
    match url.address() {
        Some(address) if !address.is_unspecified() && !address.is_loopback() && is_gone(address) => {
            url.with_host(bindable(target))
        }
        _ => url.clone(),
    }
}

/// Makes the host listen at its peer URLs, and serve clients as its fellows do.
fn for_urls(draft: &Draft, target: Target) -> Changes {
    let service = draft.service(target);
    let Some(peer) = target.place.urls.first() else { return Changes::new() };
    let mut changes = vec![("initial-advertise-peer-urls", text(target.place.urls.clone()))];
    let takes_peers = |url: &Url| url.scheme == peer.scheme && (!is_loopback(url) || url.host == peer.host);
    if !urls(service, "listen-peer-urls").iter().any(takes_peers) {
        changes.push(("listen-peer-urls", text([peer.with_host(bindable(target))])));
    }
    let fellow = draft
        .picture
        .members
        .iter()
        .flat_map(|member| &member.client_urls)
        .find(|url| !is_loopback(url) || is_loopback(peer));
    let usual = fellow.cloned().unwrap_or(Url { scheme: "http".to_owned(), host: String::new(), port: 2379 });
    if service.get("listen-client-urls").is_none() {
        let on_loopback = (bindable(target) != ANY_ADDRESS && !is_loopback(peer)).then(|| usual.with_host("127.0.0.1"));
        changes.push(("listen-client-urls", text([usual.with_host(bindable(target))].into_iter().chain(on_loopback))));
    }
    let advertised = urls(service, "advertise-client-urls");
    let is_own = |url: &Url| is_loopback(url) || target.place.host.is_called(&url.host);
    let was_its_peer_host =
        |url: &Url| target.place.entry.iter().flat_map(|entry| &entry.peer_urls).any(|old| old.host == url.host);
    let is_stale = |url: &Url| !is_own(url) && (url.address().is_some() || was_its_peer_host(url));
    if advertised.is_empty() {
        changes.push(("advertise-client-urls", text([usual.with_host(&peer.host)])));
    } else if advertised.iter().any(is_stale) {
        let moved = advertised.iter().map(|url| if is_stale(url) { url.with_host(&peer.host) } else { url.clone() });
        changes.push(("advertise-client-urls", text(moved)));
    }
    changes
}
