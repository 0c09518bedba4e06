//! New members of a TLS cluster get certificates from its own CA.

use lab::{Authority, Cluster, Layout, Scene};

use crate::support::*;

#[test]
fn new_members_get_certificates_only_from_the_clusters_own_key() {
    let folder = Cluster::CERTIFICATES;
    let scene = Scene::with_spares(lab::require!("3.5"), Cluster::new(Layout::Debian).with_tls(), "3.5", 3, 3);
    let (hosts, authority) = (scene.hosts(), scene.cluster.authority().unwrap());
    scene.others.iter().for_each(|host| drop(host.sh(&format!("rm -r {folder}"))));
    // The settings of node4 name the files. Those of the others know nothing of TLS.
    scene.others[1..].iter().for_each(|host| Cluster::new(Layout::Debian).provision(host, &hosts));

    without_change(&scene, "add node4 --yes", REFUSED).assert_says("--ca-key");
    scene.lab.write("other-key.pem", Authority::new("etcd-ca").key_pem());
    scene.quorate("add node4 --ca-key other-key.pem --yes").assert_code(FAILED).assert_says("does not belong");
    assert!(!hosts[3].exists(folder));
    scene.assert_whole(&scene.members, &[]);

    scene.lab.write("ca-key.pem", authority.key_pem());
    let by_flag = scene.succeed("add node4 --ca-key ca-key.pem --yes");
    hosts[1].write(&format!("{folder}/ca-key.pem"), authority.key_pem());
    let by_member = scene.succeed("add node5 --yes").assert_says("ca-key.pem on node2");
    scene.succeed("add node6 --as gateway --yes");
    scene.assert_whole(&hosts[..5], &[]);
    assert_eq!(scene.findings(DONE), [].into());

    let secret = authority.key_pem().lines().nth(1).unwrap().to_owned();
    assert!(!by_flag.says(&secret) && !by_member.says(&secret));
    for host in &scene.others {
        assert_eq!(host.read(&format!("{folder}/ca.pem")), authority.certificate_pem());
        let files = host.sh(&format!("cd {folder}; LC_ALL=C stat -c '%n %U %a' *"));
        assert_eq!(files, "ca.pem etcd 644\nmember-key.pem etcd 600\nmember.pem etcd 644\n");
    }
    let files = format!("--cacert {folder}/ca.pem --cert {folder}/member.pem --key {folder}/member-key.pem");
    let read = format!("etcdctl {files} --endpoints https://127.0.0.1:2379 get --print-value-only {}", Scene::KEY);
    assert_eq!(hosts[5].sh(&read), "kept\n", "through the gateway");
}
