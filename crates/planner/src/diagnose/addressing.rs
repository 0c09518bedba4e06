//! Matches peer URLs to hosts, and works out the peer URLs that each host should have.

use crate::member::{Member, Url};
use crate::observation::{Host, HostFacts, Observation, Port};

pub fn is_loopback(url: &Url) -> bool {
    url.is_loopback()
}

pub fn leads_to(url: &Url, host: &Host, observation: &Observation) -> bool {
    let resolved = || observation.inspected().filter_map(|(_, facts)| facts.network.names.get(&url.host)).flatten();
    let is_named_otherwise =
        || observation.hosts.iter().any(|other| other.name != host.name && other.is_called(&url.host));
    // A host that was not inspected is matched by the addresses to which the other hosts resolve the name.
    let by_others =
        || host.facts().is_none() && !is_named_otherwise() && resolved().any(|&address| host.has_address(address));
    (host.is_called(&url.host) || by_others()) && host.facts().is_none_or(|facts| has_port(facts, url.port))
}

/// Several members may share a machine, so the port must match too. A host whose settings name no port matches any,
/// since it will take the cluster's.
fn has_port(facts: &HostFacts, port: u16) -> bool {
    let urls = ["initial-advertise-peer-urls", "listen-peer-urls"].map(|key| facts.configured_urls(key)).concat();
    urls.is_empty() || urls.iter().any(|url| url.port == port)
}

/// Whether the URL reaches the host through NAT, as a cloud's public address does.
fn is_translated(url: &Url, host: &Host, facts: &HostFacts, observation: &Observation) -> bool {
    let is_anothers = observation.hosts.iter().any(|other| other.is_called(&url.host));
    if host.address_is_forced || is_anothers || !facts.configured_urls("initial-advertise-peer-urls").contains(url) {
        return false;
    }
    // If the settings were only out of date, etcd would listen on the old address or on all addresses.
    let listens_on_another = facts
        .configured_urls("listen-peer-urls")
        .iter()
        .filter_map(Url::address)
        .any(|address| !address.is_loopback() && facts.system.addresses.contains(&address));
    let is_found = |state| observation.dials(url).any(|(_, port)| port == state);
    let runs = facts.service.state.is_up();
    if is_found(Port::Open) { runs } else { listens_on_another || (is_found(Port::Closed) && !runs) }
}

/// The peer URLs that the host should have as a member. `own` is its entry in the member list, if it holds that
/// member's data.
pub fn peer_urls(host: &Host, own: Option<&Member>, members: &[Member], observation: &Observation) -> Vec<Url> {
    let Some(facts) = host.facts() else { return Vec::new() };
    let configured = facts.configured_urls("initial-advertise-peer-urls");
    let is_own = |url: &Url| match (url.address(), &host.address) {
        (Some(_), Some(forced)) if host.address_is_forced => url.host == *forced,
        _ => host.is_called(&url.host),
    };
    let configured_is_own = !configured.is_empty() && configured.iter().all(is_own);
    if let Some(entry) = own {
        let is_elsewhere = |url: &Url| match url.address() {
            _ if host.is_called(&url.host) => false,
            // A single member keeps etcd's default loopback URL until it is given one that other hosts can reach.
            _ if is_loopback(url) => members.len() > 1 || configured_is_own || host.address_is_forced,
            Some(_) => !is_translated(url, host, facts, observation),
            None => configured_is_own || observation.hosts.iter().any(|other| other.is_called(&url.host)),
        };
        if !entry.peer_urls.iter().all(is_elsewhere) {
            return entry.peer_urls.clone();
        }
    }
    let model = members
        .iter()
        .flat_map(|member| &member.peer_urls)
        .filter(|url| !is_placeholder(url))
        .min_by_key(|url| url.host == "localhost");
    let has_form_of =
        |model: &Url, url: &Url| url.scheme == model.scheme && url.address().is_some() == model.address().is_some();
    if configured_is_own && model.is_none_or(|model| configured.iter().all(|url| has_form_of(model, url))) {
        return configured;
    }
    let listener = &facts.endpoints.peer_url;
    let is_listener_set = facts.service.get("listen-peer-urls").is_some();
    let port = model.filter(|_| !is_listener_set).unwrap_or(listener).port;
    let name = match model {
        Some(model) if model.address().is_none() && !is_loopback(model) => Some(name_like(model, host, observation)),
        _ => host.address.clone(),
    };
    let scheme = model.map_or(&facts.endpoints.peer_scheme, |model| &model.scheme);
    name.map(|host| Url { scheme: scheme.clone(), host, port }).into_iter().collect()
}

/// The host's inventory name, with the domain that `model`, another member's URL, adds to that member's name.
fn name_like(model: &Url, host: &Host, observation: &Observation) -> String {
    let suffixes = observation.hosts.iter().filter_map(|other| model.host.strip_prefix(&other.name));
    let domain =
        suffixes.filter(|suffix| suffix.is_empty() || suffix.starts_with('.')).min_by_key(|suffix| suffix.len());
    format!("{}{}", host.name, domain.unwrap_or_default())
}

/// A temporary URL that reaches no host. etcd refuses duplicate peer URLs, so members that swap addresses need one.
pub fn placeholder_url(url: &Url, number: usize) -> Url {
    Url { port: u16::try_from(number + 1).unwrap_or(u16::MAX), ..url.with_host("0.0.0.0") }
}

fn is_placeholder(url: &Url) -> bool {
    url.address().is_some_and(|address| address.is_unspecified())
}
