//! Reads the certificates that a host's etcd presents, and what else decides whether its peers accept them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use futures::future::join_all;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use quorate_base::error::Result;
use quorate_base::script::Script;
use quorate_planner::certificate::Certificate;
use quorate_planner::endpoints::Endpoints;
use quorate_planner::observation::{CertificateFile, Host, Purpose, TlsFacts};

use crate::hosts::{ClusterHosts, HostConnection};

const SCRIPT: &str = include_str!("certificates.sh");

pub async fn read(remote: &HostConnection, endpoints: &Endpoints) -> Result<Vec<CertificateFile>> {
    let mut wanted = vec![(Purpose::Client, &endpoints.client_files), (Purpose::Peer, &endpoints.peer_files)];
    wanted.extend(endpoints.peer_client_files.iter().map(|files| (Purpose::PeerClient, files)));
    let mut found = Vec::new();
    for (purpose, files) in wanted {
        if let Some(path) = &files.certificate {
            let parsed = remote.file(Some(path)).await?.map(|pem| Certificate::parse(&pem));
            let ca_pem = remote.file(files.ca.as_deref()).await?;
            found.push(CertificateFile { purpose, path: path.clone(), parsed, ca_pem });
        }
    }
    Ok(found)
}

/// Fills in each host's [`TlsFacts`], if any host has a certificate.
pub async fn survey(remotes: &ClusterHosts, hosts: &mut [Host]) {
    if hosts.iter().filter_map(Host::facts).all(|facts| facts.certificates.is_empty()) {
        return;
    }
    let destinations = destinations(hosts).iter().map(|address| format!("route get {address}")).join("\n");
    let routes = Script::new().set("routes", destinations).code(SCRIPT).code("clock_and_routes").finish();
    on_each(remotes, hosts, &routes, |facts, report| *facts = parse_routes(report, Timestamp::now())).await;

    let unlisted: Vec<(IpAddr, Certificate)> = hosts.iter().flat_map(unlisted_sources).collect();
    if !unlisted.is_empty() {
        let addresses = unlisted.iter().map(|(source, _)| source).unique().join("\n");
        let names = unlisted.iter().flat_map(|(_, certificate)| certificate.dns_names()).unique().join("\n");
        let script =
            Script::new().set("addresses", addresses).set("names", names).code(SCRIPT).code("look_up").finish();
        on_each(remotes, hosts, &script, |facts, report| facts.resolved_sources = parse_names(report, &unlisted)).await;
    }
}

/// A host that does not answer keeps the facts that it had. The other probes report that it did not answer.
async fn on_each(remotes: &ClusterHosts, hosts: &mut [Host], script: &str, store: impl Fn(&mut TlsFacts, &str)) {
    let store = &store;
    let each = hosts.iter_mut().map(|host| async move {
        let (Some(remote), Some(facts)) = (remotes.get(&host.name), host.facts_mut()) else { return };
        if let Ok(report) = remote.run(script).await {
            store(&mut facts.network.tls, &report);
        }
    });
    join_all(each).await;
}

/// The addresses that peer URLs have or may get.
fn destinations(hosts: &[Host]) -> BTreeSet<IpAddr> {
    let inspected = || hosts.iter().filter_map(Host::facts);
    let members =
        inspected().filter_map(|facts| facts.member_list.as_ref()).flat_map(|member_list| &member_list.members);
    let listed = members.flat_map(|member| &member.peer_urls).filter_map(|url| url.address());
    let resolved = inspected().flat_map(|facts| facts.network.names.values().flatten().copied());
    listed.chain(resolved).chain(hosts.iter().filter_map(|host| host.address.as_ref()?.parse().ok())).collect()
}

fn unlisted_sources(host: &Host) -> Vec<(IpAddr, Certificate)> {
    let Some(facts) = host.facts() else { return Vec::new() };
    let Some(certificate) = facts.dialling_file().and_then(CertificateFile::certificate) else { return Vec::new() };
    let sources = facts.network.tls.sources.values().unique().filter(|source| !certificate.covers(&source.to_string()));
    sources.map(|&source| (source, certificate.clone())).collect()
}

fn parse_routes(report: &str, ours: Timestamp) -> TlsFacts {
    let clock = report.lines().find_map(|line| Timestamp::from_second(line.strip_prefix("clock ")?.parse().ok()?).ok());
    // The routes to the host's own addresses begin with `local`, and so are left out.
    let route = |line: &str| {
        let source = line.split_once(" src ")?.1.split(' ').next()?;
        Some((line.split(' ').next()?.parse().ok()?, source.parse().ok()?))
    };
    // `date` rounds down, and its answer took a while. So a small difference is no sign of a wrong clock.
    let offset = clock.map(|theirs| theirs.duration_since(ours));
    let clock_offset = offset.map(|offset| if offset.as_secs().abs() < 5 { SignedDuration::ZERO } else { offset });
    TlsFacts { clock_offset, sources: report.lines().filter_map(route).collect(), ..TlsFacts::default() }
}

/// Each line of the report is an address and names for it. etcd accepts a match in either direction.
fn parse_names(report: &str, unlisted: &[(IpAddr, Certificate)]) -> BTreeMap<IpAddr, bool> {
    let is_tied = |source: IpAddr, certificate: &Certificate| {
        report.lines().map(str::split_whitespace).any(|mut words| {
            words.next().is_some_and(|address| address.parse() == Ok(source))
                && words.any(|name| certificate.covers(name))
        })
    };
    unlisted.iter().map(|(source, certificate)| (*source, is_tied(*source, certificate))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_clock_and_the_source_of_each_route() {
        let report = "clock 1000\n10.0.0.1 dev eth0 src 10.0.0.9 uid 0 \\    cache\n\
            local 10.0.0.9 dev lo src 10.0.0.9\nfd00::1 from :: via fe80::1 dev eth0  src fd00::9  metric 0\n";
        let facts = parse_routes(report, Timestamp::from_second(400).unwrap());
        assert_eq!(facts.clock_offset, Some(SignedDuration::from_secs(600)));
        let routes = facts.sources.iter().map(|(to, from)| format!("{from}>{to}")).join(" ");
        assert_eq!(routes, "10.0.0.9>10.0.0.1 fd00::9>fd00::1");
        assert_eq!(parse_routes("", Timestamp::UNIX_EPOCH).clock_offset, None);
    }

    #[test]
    fn a_source_counts_as_resolved_only_by_a_name_in_the_certificate() {
        let certificate = Certificate { names: vec!["*.site.test".to_owned()], ..Certificate::default() };
        let unlisted = ["10.0.0.1", "10.0.0.2"].map(|source| (source.parse().unwrap(), certificate.clone()));
        let found = parse_names("10.0.0.1   a a.site.test\n10.0.0.2 b\n10.0.0.3 c.site.test\n", &unlisted);
        assert_eq!(found.into_values().collect_vec(), [true, false]);
    }
}
