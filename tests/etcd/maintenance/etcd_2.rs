//! etcd 2, played by 3.1 under another version number. It then turns its v3 API off.

use std::fs;

use lab::{Cluster, Host, Layout, assets, in_parallel, wait_for};

use crate::support::*;

/// Changes the version, and the lowest cluster version that it will join.
fn disguised() -> Vec<u8> {
    let path = assets::etcd("3.1").unwrap().join("etcd");
    let said = String::from_utf8(std::process::Command::new(&path).arg("--version").output().unwrap().stdout).unwrap();
    let (mut binary, version) = (fs::read(path).unwrap(), said.split_whitespace().nth(2).unwrap());
    for (old, new) in [(version, version.replacen("3.1", "2.3", 1)), ("3.0.0", "2.0.1".to_owned())] {
        let at = memchr::memmem::find(&binary, old.as_bytes()).unwrap();
        binary[at..][..new.len()].copy_from_slice(new.as_bytes());
    }
    binary
}

/// Asserts that exactly these hosts are the members, and hold the key. Gives their IDs.
#[track_caller]
fn assert_members(cluster: &Cluster, hosts: &[Host]) -> Vec<String> {
    let id = |host: &Host| {
        let client = cluster.client(host);
        assert_eq!(wait_for("the key is served", || client.get_v2("calico/pool")), "kept");
        let list = client.request("GET", "/v2/members", "").unwrap();
        let mut members = list["members"].as_array().unwrap().clone();
        members.sort_by_key(|member| member["name"].to_string());
        assert_eq!(
            members.iter().map(|member| member["name"].as_str().unwrap()).collect::<Vec<_>>(),
            lab::names(hosts)
        );
        members.iter().find(|member| member["name"] == *host.name).unwrap()["id"].as_str().unwrap().to_owned()
    };
    hosts.iter().map(id).collect()
}

#[test]
fn membership_changes_through_the_v2_api_and_stays_in_the_history() {
    let lab = lab::require!("3.1");
    let (cluster, binary) = (Cluster::new(Layout::Mantl), disguised());
    let hosts = lab.boot_etcd("3.1", &["node1", "node2", "node3", "node4", "node5"]);
    in_parallel(&hosts, |host| {
        host.write("/usr/bin/etcd", &binary);
        cluster.provision(host, if hosts[..3].contains(host) { &hosts[..3] } else { &hosts });
    });
    cluster.start(&hosts[..3]);
    let client = cluster.client(&hosts[0]);
    wait_for("the cluster takes a key", || client.put_v2("calico/pool", "kept"));
    lab::wait_until("it has agreed on 2.3", || {
        client.request("GET", "/version", "").is_ok_and(|versions| versions["etcdcluster"] == "2.3.0")
    });
    assert!(client.put("any", "x").is_err(), "the v3 API should be off");
    let founders = assert_members(&cluster, &hosts[..3]);
    // Mantl's accident.
    cluster.start(&hosts[3..4]);
    lab::wait_until("node4 logs the mismatch", || cluster.log(&hosts[3]).contains("cluster ID mismatch"));
    lab.write_inventory(&[("etcd", &hosts)]);

    let status = lab.quorate(&["status", "--json"]).assert_code(UNHEALTHY).json();
    for (row, id) in status["hosts"].as_array().unwrap().iter().zip(&founders) {
        assert!(row["member"] == **id && row["version"].as_str().unwrap().starts_with("2.3."), "{row}");
    }
    lab.assert_diagnosis("cluster-id-mismatch");
    lab.quorate(&["snapshot", "save", "backup.db"]).assert_code(REFUSED).assert_says("has no snapshots");

    lab.succeed("add node4 --yes");
    let added = assert_members(&cluster, &hosts[..4]).remove(3);
    let exports = in_parallel(&hosts[..3], |host| host.try_sh("cat /var/lib/quorate/backups/*.v2.json").stdout);
    assert!(exports.concat().contains("/calico/pool"), "the keys were not backed up");
    lab.succeed("replace node1 node5 --yes");
    assert_members(&cluster, &hosts[1..]);
    hosts[1].power_off();
    lab.write_inventory(&[("etcd", &hosts[2..])]);
    lab.succeed("remove node2 --yes");
    assert_members(&cluster, &hosts[2..]);
    assert!(lab.findings(DONE).is_empty());

    // Neither of the hosts that left is in the inventory any more.
    let history = lab.succeed("history --json").json();
    let told = |step: &str, field: &str| {
        let records = history["records"].as_array().unwrap().iter().filter(|record| record["step"] == step);
        records.map(|record| record[field].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(told("member add", "plan"), ["add node4", "replace node1 with node5"]);
    assert_eq!(told("member add", "outcome")[0], format!("member {added}"));
    let removed: Vec<_> = founders[..2].iter().map(|id| format!("take member {id} out of the cluster")).collect();
    assert_eq!(told("member remove", "detail"), removed);
    assert!(hosts[3].sh("journalctl --identifier quorate").contains(&format!("member {added}")));
}
