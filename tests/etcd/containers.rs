//! etcd in docker and podman.

use std::slice::from_ref;

use lab::assets::NEWEST;
use lab::{Cluster, Layout, containers, in_parallel, wait_until};

use crate::support::*;

/// Takes each path that differs for a container once.
fn whole_life(scene: &lab::Scene) {
    let hosts = scene.hosts();
    let layout = scene.cluster.layout;
    assert_eq!(scene.findings(DONE), ["even-size", "not-a-member"].map(str::to_owned).into());
    let processes = pids(scene, &scene.members);
    scene.succeed("add node3 --yes");
    assert_eq!(pids(scene, &scene.members), processes, "a healthy member was restarted");
    assert!(hosts[2].read(layout.settings_file()).contains(Layout::SITE_COMMENT));

    let old_id = member_id(scene, &hosts[1]);
    scene.succeed("fix-start-script --yes");
    lose_disk(scene, &hosts[1]);
    hosts[1].try_sh("systemctl start etcd");
    assert!(scene.cluster.log(&hosts[1]).contains("holds no data"), "the guard let it start");
    scene.succeed("recover-cluster --yes");
    assert_ne!(member_id(scene, &hosts[1]), old_id);

    let keys = some_writes(scene, &hosts[2]);
    scene.succeed("snapshot save saved.db");
    in_parallel(&hosts[..2], lab::Host::power_off);
    scene.succeed("recover-cluster --lost node1,node2 --yes");
    scene.assert_whole(&hosts[2..], &keys);

    scene.list(&hosts[2..]);
    put(scene, &hosts[2], "later");
    scene.succeed("snapshot restore saved.db --yes");
    scene.cluster.assert_whole(&hosts[2..], None, &keys);
    assert_eq!(scene.cluster.client(&hosts[2]).get("later").unwrap(), None);

    containers::load_image(&hosts[2], layout, NEWEST);
    scene.succeed("snapshot schedule --every 1d --yes");
    scene.succeed(&format!("upgrade {} --yes", containers::image(NEWEST)));
    assert!(hosts[2].read("/var/lib/quorate/snapshot.sh").contains(&containers::image(NEWEST)));
    hosts[2].sh("systemctl start quorate-snapshot");
    scene.quorate("config set max-wal=9 --yes").assert_code(BAD_INPUT);
    scene.succeed("config set max-wals=9 --yes");
    assert_eq!(scene.succeed("config show max-wals --json").json()["hosts"]["node3"][0]["running"], "9");
    let status = scene.succeed("status --json").json();
    assert_eq!(status["hosts"][0]["version"], lab::assets::etcd_version(NEWEST));
    scene.cluster.assert_survives_power_cut(&hosts[2..], &keys);
    scene.succeed("certs enable --ca-dir ca --yes");
    hosts[2].sh("systemctl start quorate-snapshot");
    assert_eq!(scene.findings(DONE), ["single-voter".to_owned()].into());
}

#[test]
fn docker_behind_a_wrapper_script() {
    whole_life(&in_containers!(Docker, 2 + 1));
}

#[test]
fn podman_with_other_paths_ports_and_user() {
    whole_life(&in_containers!(Podman, 2 + 1));
}

#[test]
fn a_container_with_only_a_restart_policy_is_read_and_not_changed() {
    let lab = lab::require!("3.5");
    if !lab::assets::has_containers() {
        return;
    }
    let host = &lab.boot_for(Layout::Docker, "3.5", &["node1"])[0];
    containers::load_image(host, Layout::Docker, "3.5");
    host.sh(&format!(
        "docker tag {} etcd:latest
         docker run -d --name store --restart always --label com.docker.compose.project=site -v data:/data -p 2379:4001 \
             -e ETCD_DATA_DIR=/data etcd etcd --listen-client-urls http://0.0.0.0:4001 --advertise-client-urls http://{}:2379",
        containers::image("3.5"),
        host.address()
    ));
    Cluster::new(Layout::Debian).wait_until_serving(from_ref(host));
    lab.write_inventory(&[("etcd", from_ref(host))]);
    assert_eq!(lab.findings(DONE), ["single-voter".to_owned()].into());
    lab.succeed("snapshot save saved.db");
    lab.quorate(&["restart", "--yes"]).assert_code(REFUSED).assert_says("the Compose project site");
    lab.quorate(&["snapshot", "restore", "saved.db", "--yes"]).assert_code(REFUSED);

    host.sh("docker stop store");
    lab.assert_diagnosis("member-down");
}

#[test]
fn a_playbook_that_restarts_docker_takes_one_member_at_a_time() {
    let scene = in_containers!(Docker, 3 + 0);
    let play = |task: &str| {
        scene.lab.write("site.yml", format!("- {{hosts: all, become: true, gather_facts: false, tasks: [{task}]}}"));
        scene.quorate("playbook site.yml")
    };
    let processes = pids(&scene, &scene.members);
    play("{shell: docker stop other || true}").assert_code(DONE);
    assert_eq!(pids(&scene, &scene.members), processes);
    for task in ["{service: {name: docker, state: restarted}}", "{shell: docker restart etcd other || true}"] {
        let run = play(task).assert_code(DONE);
        assert_eq!(crate::watch::hosts_at(&run, "verify").len(), 3, "{run}");
    }
    wait_until("all have restarted", || {
        pids(&scene, &scene.members).iter().zip(&processes).all(|(new, old)| new != old)
    });
    scene.assert_whole(&scene.members, &[]);
}
