//! Asks each host what it can resolve and reach of the others.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use futures::future::join_all;
use itertools::Itertools;
use quorate_base::error::Result;
use quorate_base::script::Script;
use quorate_planner::disk::Disk;
use quorate_planner::member::{Member, Url};
use quorate_planner::observation::{
    ClientList, GatherOptions, Host, HostFacts, Network, Port, Reachability, RestoreTool,
};
use quorate_remote::Shell;

use super::in_time;
use crate::hosts::{ClusterHosts, HostConnection};

const KNOCK: &str = include_str!("knock.sh");

/// Whether some member can be judged only through its peers: it was not found, could not be asked, or is listed at an
/// address that its host does not have.
pub fn is_needed(hosts: &[Host]) -> bool {
    let inspected = || hosts.iter().filter_map(|host| Some((host, host.facts()?)));
    let found: BTreeMap<_, _> =
        inspected().filter_map(|(host, facts)| Some((facts.identity()?.member, (host, facts)))).collect();
    let is_plain = |member: &Member| {
        found.get(&member.id).is_some_and(|(host, facts)| {
            !facts.is_unasked() && member.peer_urls.iter().all(|url| url.is_loopback() || host.is_called(&url.host))
        })
    };
    !inspected().flat_map(|(_, facts)| facts.listed_members()).all(is_plain)
}

pub async fn survey(remotes: &ClusterHosts, hosts: &mut [Host], gather: &GatherOptions) {
    let seen: &[Host] = hosts;
    let involved = |host: &Host, facts: &HostFacts| {
        facts.disk != Disk::Empty || facts.member_list.is_some() || gather.may_join(host, facts)
    };
    let inspected: Vec<_> = seen.iter().filter_map(|host| Some((host, host.facts()?))).collect();
    let peers: Vec<_> = inspected.iter().copied().filter(|(host, facts)| involved(host, facts)).collect();
    let listed: BTreeSet<Url> = peers
        .iter()
        .flat_map(|(_, facts)| facts.listed_members())
        .flat_map(|member| member.peer_urls.clone())
        .collect();
    let mut names = peer_names(&peers, &listed);
    let unseen = seen.iter().filter(|host| host.access_error().is_some()).flat_map(Host::inventory_names);
    names.extend(unseen.filter(|name| name.parse::<IpAddr>().is_err()).cloned());
    let probes = inspected.iter().filter_map(|&(host, facts)| {
        let remote = remotes.get(&host.name)?;
        let ports = if involved(host, facts) { doubtful_ports(host, facts, &peers, &listed) } else { BTreeSet::new() };
        let names = &names;
        Some(async move { (host.name.clone(), in_time(probe(remote, facts, names, &ports, gather)).await) })
    });
    for (name, network) in join_all(probes).await {
        let Some(host) = hosts.iter_mut().find(|host| host.name == name) else { continue };
        match (network, host.facts_mut()) {
            (Ok(network), Some(facts)) => facts.network = network,
            (Err(error), _) => host.reachability = Reachability::Unreadable(error),
            (Ok(_), None) => {}
        }
    }
    share_lookups(hosts);
    note_exits(remotes, hosts).await;
}

/// A running member whose peer port refused a connection is behind a firewall, unless it has exited meanwhile.
async fn note_exits(remotes: &ClusterHosts, hosts: &mut [Host]) {
    let tested = hosts.iter().filter_map(Host::facts).flat_map(|facts| &facts.network.ports);
    let closed: BTreeSet<_> =
        tested.filter(|(_, port)| **port == Port::Closed).map(|((name, _), _)| name.clone()).collect();
    let each = hosts.iter_mut().filter(|host| closed.iter().any(|name| host.is_called(name))).map(|host| async move {
        let (remote, facts) = (remotes.get(&host.name)?, host.facts_mut()?);
        let shell = &remote.login().ok()?.shell;
        facts.network.has_exited = has_exited(shell, facts.service.state.pid()?).await;
        Some(())
    });
    join_all(each).await;
}

/// False if the host does not say.
async fn has_exited(shell: &Shell, pid: u32) -> bool {
    let script = format!("[ -e /proc/{pid}/exe ] || echo exited");
    in_time(shell.probe(&script)).await.is_ok_and(|output| output.stdout == b"exited\n")
}

/// Tries the peer ports of the members whose pods were not inspected. Only an open port counts: a network policy may
/// keep a helper pod out, and a pod's name resolves only while it exists.
pub async fn listen_for_unseen_pods(remotes: &ClusterHosts, hosts: &mut [Host]) {
    let is_seen = |url: &Url| hosts.iter().any(|host| host.facts().is_some() && host.is_called(&url.host));
    let members = hosts.iter().filter_map(Host::facts).flat_map(HostFacts::listed_members);
    let urls = members.flat_map(|member| &member.peer_urls).filter(|url| !is_seen(url));
    let ports: &BTreeSet<_> = &urls.map(|url| (url.host.clone(), url.port)).collect();
    let each = hosts.iter_mut().filter(|_| !ports.is_empty()).map(|host| async move {
        let remote = remotes.get(&host.name)?;
        let facts = host.facts_mut().filter(|facts| facts.system.unread.is_none() && facts.disk != Disk::Empty)?;
        let network = in_time(probe(remote, facts, &BTreeSet::new(), ports, &GatherOptions::default())).await.ok()?;
        facts.network.ports = network.ports.into_iter().filter(|(_, port)| *port == Port::Open).collect();
        Some(())
    });
    join_all(each).await;
}

/// Adds to each host's facts what the other hosts' resolvers say about it.
fn share_lookups(hosts: &mut [Host]) {
    let mut resolved: BTreeMap<String, BTreeSet<IpAddr>> = BTreeMap::new();
    for (name, addresses) in hosts.iter().filter_map(Host::facts).flat_map(|facts| &facts.network.names) {
        resolved.entry(name.clone()).or_default().extend(addresses.iter().filter(|address| !address.is_loopback()));
    }
    resolved.retain(|_, addresses| !addresses.is_empty());
    for host in hosts {
        if host.facts().is_none() {
            host.in_dns.addresses =
                host.inventory_names().filter_map(|name| resolved.get(name)).flatten().copied().collect();
        }
        let others =
            resolved.iter().filter(|(_, addresses)| !addresses.iter().any(|&address| host.has_address(address)));
        host.in_dns.other_hosts_names = others.map(|(name, _)| name.clone()).collect();
    }
}

/// Every name that a peer URL has or may get.
fn peer_names(peers: &[(&Host, &HostFacts)], listed: &BTreeSet<Url>) -> BTreeSet<String> {
    let urls = listed
        .iter()
        .cloned()
        .chain(peers.iter().flat_map(|(_, facts)| facts.configured_urls("initial-advertise-peer-urls")));
    let mut names: BTreeSet<_> = urls.filter(|url| url.address().is_none()).map(|url| url.host).collect();
    names.remove("localhost");
    if !names.is_empty() {
        names.extend(peers.iter().map(|(host, _)| host.name.clone()));
    }
    names
}

/// The peer ports to test. Two members in one quorum have already proved that they reach each other.
fn doubtful_ports(
    host: &Host,
    facts: &HostFacts,
    peers: &[(&Host, &HostFacts)],
    listed: &BTreeSet<Url>,
) -> BTreeSet<(String, u16)> {
    let (in_its_cluster, strangers): (Vec<_>, Vec<_>) = peers.iter().partition(|(other_host, other)| {
        other_host.name == host.name
            || (facts.is_serving() && other.is_serving() && facts.member_list == other.member_list)
    });
    let proved = |url: &Url| {
        // Several members may share a machine, so the URL must be that very member's.
        let is_own = |(peer, facts): &&(&Host, &HostFacts)| {
            let own = facts.identity().map(|identity| identity.member);
            let is_listed =
                facts.listed_members().any(|member| Some(member.id) == own && member.peer_urls.contains(url));
            peer.is_called(&url.host) && (is_listed || facts.endpoints.peer_url.port == url.port)
        };
        in_its_cluster.iter().any(is_own)
    };
    let by_url = listed.iter().filter(|url| !proved(url)).map(|url| (url.host.clone(), url.port));
    let by_address =
        strangers.iter().filter_map(|(host, facts)| Some((host.address.clone()?, facts.endpoints.peer_url.port)));
    by_url.chain(by_address).collect()
}

async fn probe(
    remote: &HostConnection,
    facts: &HostFacts,
    names: &BTreeSet<String>,
    ports: &BTreeSet<(String, u16)>,
    gather: &GatherOptions,
) -> Result<Network> {
    let flag = |set| if set { "yes" } else { "" };
    let values = [
        ("names", &*names.iter().join("\n")),
        ("ports", &ports.iter().map(|(host, port)| format!("{host} {port}")).join("\n")),
        ("knock_with_bash", KNOCK),
        ("hosts_file", &remote.variables.hosts_file),
        ("tools", &["etcdutl", "etcdctl"].map(|name| facts.service.program(name)).join("\n")),
        ("runs_from_image", flag(facts.service.image().is_some())),
        (
            "ca_file",
            facts.endpoints.peer_files.ca.as_ref().or(facts.endpoints.client_files.ca.as_ref()).map_or("", |path| path),
        ),
        ("for_change", flag(gather.for_change)),
        ("for_restore", flag(gather.for_restore)),
    ];
    let script = if gather.for_restore { facts.service.runtime_script() } else { Script::new() };
    Ok(parse(&remote.run(&script.set_all(&values).code(include_str!("network.sh")).finish()).await?))
}

fn parse(report: &str) -> Network {
    let mut network = Network::default();
    for (fact, value) in report.lines().filter_map(|line| line.split_once(' ')) {
        let words: Vec<_> = value.split(' ').collect();
        match (fact, words.as_slice()) {
            ("name", [name, addresses @ ..]) => {
                network.names.insert((*name).to_owned(), addresses.iter().flat_map(|text| text.parse()).collect());
            }
            ("port", [host, port, said @ ..]) => {
                let address = port.parse().ok().map(|port| ((*host).to_owned(), port));
                network.ports.extend(address.zip(port_state(&said.join(" "))));
            }
            ("list", _) => network.client_lists.extend(client_list(value)),
            ("ca-key", _) => network.ca_key = Some(value.to_owned()),
            ("tool", [kind, path @ ..]) => {
                network.restore_tool = Some(RestoreTool { path: path.join(" "), bumps_revision: *kind == "bumps" });
            }
            _ => {}
        }
    }
    network
}

/// `None` if no connection was attempted, as with a name that does not resolve.
fn port_state(said: &str) -> Option<Port> {
    const BLOCKED: [&str; 5] = ["No route", "is unreachable", "Network unreachable", "timed out", "not permitted"];
    match said {
        "answered" => Some(Port::Open),
        _ if said.contains("Connection refused") => Some(Port::Closed),
        _ => BLOCKED.iter().any(|words| said.contains(words)).then_some(Port::Blocked),
    }
}

fn client_list(found: &str) -> Option<ClientList> {
    let (path, setting) = found.split_once(':')?;
    let urls = Url::list(setting[setting.find("http")?..].trim_end_matches(['\'', '\\'])).ok()?;
    Some(ClientList { path: path.to_owned(), urls })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::time::Duration;

    use futures::FutureExt;
    use quorate_remote::{Become, Connection};

    use super::*;

    #[test]
    fn reads_names_and_client_lists() {
        let network = parse("name a 10.0.0.1\nname b\nlist /etc/k:--etcd-servers=http://a:2379,http://b:2379\n");
        assert_eq!(network.names["a"], ["10.0.0.1".parse::<std::net::IpAddr>().unwrap()]);
        assert!(network.names["b"].is_empty());
        assert_eq!((network.client_lists[0].path.as_str(), network.client_lists[0].urls.len()), ("/etc/k", 2));
    }

    #[test]
    fn tells_a_firewall_from_a_closed_port_and_from_a_call_never_made() {
        for (said, state) in [
            ("bash: connect: Connection refused", Some(Port::Closed)),
            ("nc: connect to a (10.0.0.1) port 2380 (tcp) failed: Connection refused", Some(Port::Closed)),
            ("bash: connect: No route to host", Some(Port::Blocked)),
            ("bash: connect: Network is unreachable", Some(Port::Blocked)),
            // As musl words it.
            ("nc: can't connect to remote host (10.0.0.1): Network unreachable", Some(Port::Blocked)),
            ("timed out", Some(Port::Blocked)),
            ("bash: line 8: unreachable-or-refused: Name or service not known", None),
            ("", None),
        ] {
            assert_eq!(parse(&format!("port a 2380 {said}\n")).ports.into_values().next(), state, "{said}");
        }
    }

    #[tokio::test]
    async fn a_process_has_exited_before_its_parent_notices() {
        let shell = Connection::local(Duration::from_secs(120)).shell(&Become::Login).await.unwrap();
        let mut child = std::process::Command::new("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
        assert!(!has_exited(&shell, child.id()).await);
        drop(child.stdin.take());
        let exit = async { while !has_exited(&shell, child.id()).await {} };
        assert!(in_time(exit.map(Ok)).await.is_ok());
        child.wait().unwrap();
    }

    #[tokio::test]
    async fn knocks_on_each_port() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // The listener holds its port on that one address, so it is closed on the next.
        let port = listener.local_addr().unwrap().port();
        let ports = format!("127.0.0.1 {port}\n127.0.0.2 {port}");
        let script =
            Script::new().set("ports", ports).set("knock_with_bash", KNOCK).code(include_str!("network.sh")).finish();
        let shell = Connection::local(Duration::from_secs(120)).shell(&Become::Login).await.unwrap();
        let network = parse(&shell.run(&script).await.unwrap().text().unwrap());
        let states = ["127.0.0.1", "127.0.0.2"].map(|address| network.ports[&(address.to_owned(), port)]);
        assert_eq!(states, [Port::Open, Port::Closed]);
    }
}
