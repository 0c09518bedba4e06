//! A v2 discovery entry is kept in step with the members. The service is an etcd in the lab.

use std::collections::BTreeMap;

use lab::{Client, Cluster, Host, Layout, Scene};

use crate::support::*;

/// The entry's keys and values, which are member IDs and `NAME=URL`.
fn listed(service: &Client) -> BTreeMap<String, String> {
    let reply = service.request("GET", "/v2/keys/token", "").unwrap();
    let pair = |node: &serde_json::Value| {
        let id = node["key"].as_str().unwrap().trim_start_matches("/token/");
        (id.to_owned(), node["value"].as_str().unwrap().to_owned())
    };
    reply["node"]["nodes"].as_array().unwrap().iter().map(pair).collect()
}

fn entries(scene: &Scene, hosts: &[Host]) -> BTreeMap<String, String> {
    let url = |host| scene.cluster.peer_url(host);
    hosts.iter().map(|host| (format!("{:x}", member_id(scene, host)), format!("{}={}", host.name, url(host)))).collect()
}

#[test]
fn the_entry_follows_the_live_members() {
    let lab = lab::require!("3.4");
    let (registry, hosts) = (Cluster::new(Layout::Debian), lab.boot_etcd("3.4", &["discovery"]));
    registry.found(&hosts);
    let service = registry.client(&hosts[0]);
    service.put_v2("token/_config/size", "3").unwrap();
    let url = format!("{}/v2/keys/token", registry.client_url(&hosts[0]));
    let cluster = Cluster::new(Layout::Debian).with("initial-cluster", "").with("discovery", &url);
    let scene = Scene::with_spares(lab, cluster, "3.4", 3, 1);
    let (founders, sync) = (entries(&scene, &scene.members), format!("discovery sync {url}"));
    assert_eq!(listed(&service), founders);

    service.request("DELETE", &format!("/v2/keys/token/{}", founders.keys().next().unwrap()), "").unwrap();
    service.put_v2("token/deadbeef", "gone=http://gone:2380").unwrap();
    let stale = listed(&service);
    scene.succeed(&format!("{sync} --dry-run")).assert_says("deadbeef");
    assert_eq!(listed(&service), stale);
    scene.succeed(&format!("{sync} --yes"));
    assert_eq!(listed(&service), founders);

    scene.succeed("add node4 --yes");
    assert_eq!(listed(&service), entries(&scene, &scene.hosts()));
    scene.succeed("remove node4 --yes");
    assert_eq!(listed(&service), founders);

    split_off(&scene, &scene.members[2]);
    service.put_v2("token/deadbeef", "gone=http://gone:2380").unwrap();
    let stale = listed(&service);
    scene.quorate(&format!("{sync} --yes")).assert_code(REFUSED).assert_says("node3");
    assert_eq!(listed(&service), stale);
}
