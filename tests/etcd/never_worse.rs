//! A run that cannot do its job leaves the cluster no worse than it found it.

use std::slice::from_ref;

use lab::{Cluster, Host, Layout, Scene, in_parallel, wait_for, wait_until};

use crate::support::*;

/// Puts `path` on a disk with no room left.
fn fill(host: &Host, path: &str, size: &str) {
    host.sh(&format!(
        "mkdir -p {path}; cp -a {path} /srv/before; mount -t tmpfs -o size={size} tmpfs {path}
         cp -a /srv/before/. {path}; rm -r /srv/before; cat /dev/zero >{path}/filler || :"
    ));
}

#[test]
fn a_member_that_could_not_return_is_kept_and_a_full_disk_blocks_no_removal() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let host = &scene.members[2];
    scene.cluster.stop(from_ref(host));
    scene.cluster.wait_until_serving(&scene.members[..2]);

    host.sh("sed -i '/PEER_URLS/s/http:/https:/' /etc/default/etcd");
    scene.assert_diagnosis("scheme-changed");
    without_change(&scene, "recover-cluster --yes", REFUSED).assert_says("https");
    scene.cluster.provision(host, &scene.members);

    fill(host, "/var/lib/etcd", "200m");
    scene.assert_diagnosis("disk-full");
    without_change(&scene, "recover-cluster --yes", REFUSED).assert_says("free some space");
    host.sh("rm /var/lib/etcd/filler");
    scene.succeed("recover-cluster --yes");

    in_parallel(&scene.members[1..], |host| fill(host, "/var/lib/quorate", "1m"));
    scene.succeed("remove node3 --yes");
    scene.assert_whole(&scene.members[..2], &[]);
    assert!(!scene.cluster.is_active(host));
}

#[test]
fn a_rebuild_that_fails_starts_what_it_stopped_and_one_that_is_interrupted_says_so() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let (survivor, member) = (&scene.members[2], "/var/lib/etcd/default/member");
    let keys = some_writes(&scene, survivor);
    scene.cluster.stop(from_ref(survivor));
    survivor.sh(&format!("mv {member} /srv/member; ln -s /srv/member {member}; chown -h etcd {member}"));
    scene.cluster.start(from_ref(survivor));
    scene.cluster.wait_until_serving(from_ref(survivor));
    in_parallel(&scene.members[..2], Host::power_off);
    scene.list(from_ref(survivor));
    let rebuild = "recover-cluster --lost node1,node2 --yes";

    survivor.write_executable(
        "/usr/local/bin/cp",
        "#!/bin/sh\ncase $* in *staging*) exit 1 ;; esac\nexec /bin/cp \"$@\"\n",
    );
    let failed = scene.quorate(rebuild).assert_code(FAILED);
    assert!(scene.cluster.pid(survivor) != 0 && !failed.says("left stopped"), "{failed}");
    survivor.sh("rm /usr/local/bin/cp");

    // The swap into the linked directory stalls with the database in place, and the log not yet.
    let slow = "#!/bin/sh\n/bin/mv \"$@\" || exit\ncase $* in *staging/snap) touch /srv/stalled; sleep 600 ;; esac\n";
    survivor.write_executable("/usr/local/bin/mv", slow);
    let run = scene.start(rebuild);
    wait_until("the swap is half done", || survivor.exists("/srv/stalled"));
    run.interrupt();
    run.wait().assert_code(130).assert_says("etcd was left stopped on node3");
    survivor.sh("rm /usr/local/bin/mv");
    scene.cluster.cut_power(from_ref(survivor));

    scene.succeed(rebuild);
    scene.assert_whole(from_ref(survivor), &keys);
    assert_eq!(survivor.sh("cd /srv/member; ls -d quorate-*/snap quorate-*/wal | wc -l").trim(), "2");
}

#[test]
fn a_second_voter_that_was_added_and_never_started_is_started() {
    let scene = spares!(Debian, "3.3", 1 + 1);
    add_entry(&scene, &scene.cluster.peer_url(&scene.others[0]), false);
    let process = pids(&scene, &scene.members);
    scene.succeed("add node2 --yes");
    scene.assert_whole(&scene.hosts(), &[]);
    assert_eq!(pids(&scene, &scene.members), process);
}

#[test]
fn a_discovery_entry_of_another_cluster_is_left_alone() {
    let scene = spares!(Debian, "3.4", 1 + 1);
    let (registry, service) = (Cluster::new(Layout::Debian), scene.lab.boot_etcd("3.4", &["discovery"]));
    registry.found(&service);
    let client = registry.client(&service[0]);
    client.put_v2("theirs/_config/size", "1").unwrap();
    client.put_v2("theirs/a1", "other=http://other:2380").unwrap();
    let url = format!("{}/v2/keys/theirs", registry.client_url(&service[0]));
    scene.cluster.provision_with(&scene.others[0], &[], &[("initial-cluster", ""), ("discovery", &url)]);
    scene.succeed("add node2 --yes");
    scene.quorate(&format!("discovery sync {url} --yes")).assert_code(REFUSED).assert_says("another cluster's");
    let entry = client.request("GET", "/v2/keys/theirs", "").unwrap();
    assert_eq!(entry["node"]["nodes"].as_array().unwrap().len(), 1, "{entry}");
    assert_eq!(client.get_v2("theirs/a1").unwrap(), "other=http://other:2380");
}

#[test]
fn keys_that_are_only_in_one_database_reach_every_member() {
    let scene = Scene::with_spares(lab::require!("3.5"), Cluster::new(Layout::Debian), "3.5", 3, 0);
    let host = &scene.members[0];
    put(&scene, host, "name/in-the-log");
    scene.cluster.stop(from_ref(host));
    host.sh(
        "cd /var/lib/etcd/default/member/snap; LC_ALL=C sed s/in-the-log/only-in-db/g db >/tmp/db; cat /tmp/db >db",
    );
    scene.cluster.start(from_ref(host));
    scene.cluster.wait_until_serving(&scene.members);

    without_change(&scene, "recover-cluster --yes", REFUSED).assert_says("name/only-in-db");
    scene.succeed("recover-cluster --from node1 --discard-foreign-data --yes");
    scene.assert_whole(&scene.members, &["name/only-in-db".to_owned()]);
    for host in &scene.members {
        assert_eq!(wait_for("it serves", || scene.cluster.client(host).get("name/in-the-log")), None);
    }
}
