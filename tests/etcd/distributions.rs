//! k3s and RKE2, played by a real etcd in their directories, under their process names and with their two ports.

use lab::{Cluster, Host, Layout, in_parallel};

use crate::support::*;

fn install(cluster: &Cluster, program: &str, host: &Host, hosts: &[Host]) {
    let server = format!("/var/lib/rancher/{program}/server");
    let data = format!("{server}/db/etcd");
    cluster.provision_with(host, hosts, &[("data-dir", &data), ("enable-v2", "")]);
    let process = if program == "k3s" { "k3s-server" } else { "etcd" };
    host.sh(&format!(
        "systemctl --quiet disable etcd; rm /etc/systemd/system/etcd.service; systemctl daemon-reload
         mkdir -p {data}; mv /etc/etcd/etcd.yml {data}/config; mv /usr/bin/etcd /opt/{process}; rm /usr/bin/etcd*
         echo 'listen-client-http-urls: https://127.0.0.1:2382' >>{data}/config
         systemd-run --slice kubepods --unit server --working-directory {server} /opt/{process} --config-file={data}/config"
    ));
}

fn is_read_saved_and_left_to_its_own_commands(program: &str) {
    let lab = lab::require!("3.5");
    let (hosts, cluster) = (lab.boot_etcd("3.5", &["node1", "node2", "node3"]), Cluster::new(Layout::Yaml).with_tls());
    in_parallel(&hosts, |host| install(&cluster, program, host, &hosts));
    lab.write_inventory(&[("etcd", &hosts)]);
    lab::wait_until("the cluster is healthy", || lab.quorate(&["doctor"]).stdout == "Healthy.\n");
    lab.succeed("status").assert_says(&lab::assets::etcd_version("3.5"));
    lab.succeed("snapshot save saved.db");
    lab.succeed("defrag --yes");
    for (line, command) in [
        ("remove node3", "kubectl delete node".to_owned()),
        ("add node3", format!("{program} server --server")),
        ("recover-cluster", format!("{program} server --cluster-reset")),
        ("snapshot restore saved.db", "--cluster-reset-restore-path".to_owned()),
        ("restart", format!("systemctl restart {program}")),
    ] {
        lab.start(&format!("{line} --yes")).wait().assert_code(REFUSED).assert_says(&command);
    }
    hosts[2].sh("systemctl stop server");
    lab.quorate(&["doctor"])
        .assert_code(UNHEALTHY)
        .assert_says("member-down")
        .assert_says(&format!("systemctl start {program}"));
}

#[test]
fn k3s() {
    is_read_saved_and_left_to_its_own_commands("k3s");
}

#[test]
fn rke2() {
    is_read_saved_and_left_to_its_own_commands("rke2");
}
