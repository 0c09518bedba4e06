//! Layouts that sites arrive at without meaning anything unusual.

use std::slice::from_ref;

use lab::{Cluster, Layout};

use crate::support::*;

#[test]
fn a_member_that_began_on_localhost_grows() {
    let lab = lab::require!("3.5");
    let (hosts, cluster) = (lab.boot_etcd("3.5", &["node1", "node2"]), Cluster::new(Layout::Debian));
    let defaults = [("listen-peer-urls", ""), ("initial-advertise-peer-urls", ""), ("initial-cluster", "")];
    cluster.provision_with(&hosts[0], &[], &defaults);
    cluster.provision(&hosts[1], &hosts);
    cluster.start(&hosts[..1]);
    cluster.wait_until_serving(&hosts[..1]);
    cluster.client(&hosts[0]).put("kept", "yes").unwrap();
    lab.write_inventory(&[("etcd", &hosts)]);
    lab.quorate(&["add", "node2", "--yes"]).assert_code(REFUSED).assert_says("etcd_address");

    hosts[0].set_variable("etcd_address", &hosts[0].address().to_string());
    lab.write_inventory(&[("etcd", &hosts)]);
    lab.succeed("add node2 --yes");
    cluster.assert_whole(&hosts, None, &["kept".to_owned()]);
}

#[test]
fn a_sites_own_unit_is_found_beside_the_packages_disabled_one() {
    let scene = spares!(Flags, "3.4", 1 + 0);
    let host = &scene.members[0];
    scene.cluster.stop(from_ref(host));
    host.sh("systemctl -q disable etcd; cd /etc/systemd/system; mv etcd.service storage-etcd.service
         printf '[Service]\\nExecStart=/usr/bin/etcd --data-dir /srv/unused\\n[Install]\\nWantedBy=multi-user.target\\n' >etcd.service
         systemctl daemon-reload; systemctl -q enable --now storage-etcd");
    assert_eq!(scene.findings(DONE), ["single-voter".to_owned()].into());

    host.sh("sed -i '/^ExecStart=/s/etcd /etcd --snapshot-count=500 /' /etc/systemd/system/storage-etcd.service");
    scene.succeed("doctor").assert_says("restart-pending").assert_says("snapshot-count");
    scene.succeed("restart --yes");
    assert_eq!(scene.findings(DONE), ["single-voter".to_owned()].into());
}

#[test]
fn several_members_share_one_machine() {
    let lab = lab::require!("3.5");
    let host = lab.boot_etcd("3.5", &["machine"]).remove(0);
    let address = host.address();
    let peers = ["1", "2", "3"].map(|number| format!("m{number}=http://{address}:{number}2380")).join(",");
    let unit = format!(
        "[Service]\nType=notify\nUser=etcd\nExecStart=/usr/bin/etcd --name m%i --data-dir /var/lib/etcd/%i \
         --initial-cluster {peers} --listen-peer-urls http://0.0.0.0:%i2380 \
         --initial-advertise-peer-urls http://{address}:%i2380 --listen-client-urls http://0.0.0.0:%i2379 \
         --advertise-client-urls http://{address}:%i2379\n[Install]\nWantedBy=multi-user.target\n"
    );
    host.write("/etc/systemd/system/etcd@.service", &unit);
    host.sh("install -d -o etcd /var/lib/etcd; systemctl -q enable --now etcd@1 etcd@2 etcd@3
         etcdctl --endpoints 127.0.0.1:12379 put kept yes; systemctl stop etcd@2; rm -r /var/lib/etcd/2");
    let members = ["1", "2", "3"].map(|number| format!("m{number} ansible_host={address} etcd_unit=etcd@{number}\n"));
    let inventory = std::fs::read_to_string(lab.write_inventory(&[])).unwrap();
    lab.write("inventory", format!("[etcd]\n{}{inventory}", members.concat()));

    lab.succeed("recover-cluster --yes");
    assert!(host.sh("etcdctl --endpoints 127.0.0.1:22379 get kept").contains("yes"));
    assert_eq!(host.read("/etc/systemd/system/etcd@.service"), unit, "the unit of all three was edited");
    assert_eq!(lab.findings(DONE), [].into());
}
