//! Playbooks that start, stop, restart, reboot, add and remove members.

use std::slice::from_ref;

use lab::{Cluster, Finished, Layout, Scene};

use crate::support::*;
use crate::watch::{hosts_at, leader};

const HOSTS_FAILED: i32 = 2;
const START: &str = "{service: {name: etcd, state: started, enabled: true}}";
const STOP: &str = "{service: {name: etcd, state: stopped}}";
const RESTART: &str = "{service: {name: etcd, state: restarted}}";

fn play(scene: &Scene, task: &str, flags: &str) -> Finished {
    write_play(scene, "", task);
    scene.quorate(&format!("playbook site.yml {flags}"))
}

fn write_play(scene: &Scene, keywords: &str, tasks: &str) {
    let play = format!("- {{hosts: all, become: true, gather_facts: false, {keywords} tasks: [{tasks}]}}");
    scene.lab.write("site.yml", play);
}

/// Asserts that each of three members went through `step`, and was verified before the next began.
#[track_caller]
fn assert_one_at_a_time(run: &Finished, step: &str) {
    let steps = run.stderr.lines().filter(|line| is_step(line));
    let order: Vec<_> = steps.filter(|line| line.contains(&format!(": {step}")) || line.contains(": verify")).collect();
    assert!(order.len() == 6 && order.chunks(2).all(|pair| pair[1].contains(": verify")), "{run}");
    assert_eq!(hosts_at(run, step), hosts_at(run, "verify"), "{run}");
}

#[test]
fn a_stop_never_costs_the_quorum() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let members = &scene.members;
    let active = || members.iter().filter(|host| scene.cluster.is_active(host)).count();
    let ledger = scene.cluster.ledger(members);
    let run = play(&scene, STOP, "").assert_code(HOSTS_FAILED).assert_says("which is no quorum");
    run.assert_says("serial: 1").assert_says("etcd_rolling_restart: false");
    assert_eq!(active(), 2);
    for task in ["{shell: systemctl disable --now etcd}", "{command: poweroff}", "{reboot: {}}"] {
        let up: Vec<_> = members.iter().filter(|host| scene.cluster.is_active(host)).map(|host| &*host.name).collect();
        play(&scene, task, &format!("--limit {}", up[0])).assert_code(HOSTS_FAILED).assert_says("which is no quorum");
    }

    // One member is still down, and the others wait until the play has started it.
    write_play(&scene, "strategy: free,", &format!("{STOP}, {START}"));
    assert_eq!(hosts_at(&scene.succeed("playbook site.yml"), "verify").len(), 3);
    for (keywords, flags) in [("serial: 1,", ""), ("strategy: free,", "-f 1")] {
        write_play(&scene, keywords, &format!("{STOP}, {START}"));
        assert_one_at_a_time(&scene.succeed(&format!("playbook site.yml {flags}")), "stop");
    }
    scene.assert_whole(members, &ledger.close().keys);

    // Where the quorum cannot be asked for, it is not taken to be lost.
    members.iter().for_each(|host| host.firewall("iif lo tcp dport 2379 reject"));
    play(&scene, STOP, "").assert_code(HOSTS_FAILED).assert_says("cannot tell whether the cluster can spare it");
    assert_eq!(active(), 3);
    members.iter().for_each(|host| host.firewall(""));

    // A member whose stop is yet to come already counts as down.
    let later = "{shell: 'sleep 300; systemctl stop etcd', async: 600, poll: 0}";
    assert_eq!(hosts_at(&play(&scene, later, "").assert_code(HOSTS_FAILED), "stop").len(), 1);
    play(&scene, STOP, "-e etcd_rolling_restart=false").assert_code(DONE);
    assert_eq!(active(), 0);
}

#[test]
fn members_are_rebooted_one_at_a_time() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let members = &scene.members;
    members.iter().for_each(|host| drop(host.sh("systemctl enable etcd")));
    let keys = some_writes(&scene, &members[0]);
    let by_command = "{shell: sleep 1 && shutdown -r now, async: 60, poll: 0, when: inventory_hostname == 'node2'}";
    write_play(
        &scene,
        "strategy: free,",
        &format!("{{reboot: {{}}, when: inventory_hostname != 'node2'}}, {by_command}"),
    );
    let running = scene.start("playbook site.yml");
    for _ in members {
        // A lab host that is told to reboot only halts.
        let is_down = |host: &&lab::Host| host.connect(22, std::time::Duration::from_secs(2)).is_err();
        let down = lab::wait_for("a host goes down", || members.iter().find(is_down).ok_or("none has"));
        down.power_off();
        assert!(members.iter().all(|host| host.name == down.name || scene.cluster.is_active(host)));
        down.power_on();
        lab::wait_until("it is back", || !is_down(&down));
    }
    assert_one_at_a_time(&running.wait().assert_code(DONE), "reboot");
    scene.assert_whole(members, &keys);
}

#[test]
fn a_restart_is_rolled_with_the_leader_last() {
    let scene = spares!(Mantl, "3.4", 3 + 0);
    let members = &scene.members;
    let ledger = scene.cluster.ledger(members);
    // With one fork, the leader must give its own up for the others to go first.
    for (task, flags) in [(RESTART, ""), ("{shell: systemctl --no-block restart etcd.service}", "-f 1")] {
        let (before, led) = (pids(&scene, members), leader(&scene, members));
        let run = play(&scene, task, flags).assert_code(DONE).assert_says("members take turns");
        assert_eq!(hosts_at(&run, "restart").last(), Some(&&*led.name), "{run}");
        assert!(before.iter().zip(pids(&scene, members)).all(|(old, new)| *old != new), "one was not restarted");
        assert_one_at_a_time(&run, "restart");
    }
    scene.assert_whole(members, &ledger.close().keys);

    let unrolled = play(&scene, RESTART, "-e etcd_rolling_restart=false").assert_code(DONE);
    assert_eq!(hosts_at(&unrolled, "restart"), [""; 0]);

    // Without quorum, none of them would be ready before the others had started.
    scene.cluster.stop(members);
    play(&scene, RESTART, "").assert_code(DONE);
    scene.assert_whole(members, &[]);
}

#[test]
fn a_restart_never_costs_the_quorum() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let members = &scene.members;
    scene.cluster.stop(&members[..1]);
    scene.cluster.wait_until_serving(&members[1..]);
    let before = pids(&scene, &members[1..]);
    play(&scene, RESTART, "--limit node2,node3").assert_code(HOSTS_FAILED).assert_says("which is no quorum");
    assert_eq!(pids(&scene, &members[1..]), before);

    let run = play(&scene, RESTART, "").assert_code(DONE);
    assert_eq!(hosts_at(&run, "restart")[0], "node1", "the member that is down should go first in {run}");

    let spoil = "{lineinfile: {path: /etc/default/etcd, line: ETCD_HEARTBEAT_INTERVAL=never}}";
    let run = play(&scene, &format!("{spoil}, {RESTART}"), "").assert_code(HOSTS_FAILED).assert_says("never");
    assert_eq!(hosts_at(&run, "restart").len(), 1, "it should stop at the first failure: {run}");
    assert_eq!(members.iter().filter(|host| scene.cluster.is_active(host)).count(), 2);
}

#[test]
fn an_empty_host_is_joined_or_not_started() {
    let scene = spares!(Mantl, "3.3", 3 + 2);
    let (members, workers) = (pids(&scene, &scene.members), "--limit node4,node5");
    for task in [START, RESTART, "{command: systemctl start etcd}"] {
        play(&scene, task, workers).assert_code(HOSTS_FAILED).assert_says("quorate add node4");
    }
    let before = Fingerprint::of(&scene);
    let checked = play(&scene, START, &format!("{workers} --join --check")).assert_code(DONE);
    before.assert_unchanged(&scene, &checked.assert_says("ETCD_INITIAL_CLUSTER="));

    let ledger = scene.cluster.ledger(&scene.members);
    play(&scene, START, &format!("{workers} --join")).assert_code(DONE).assert_says("changed: [node5]");
    scene.assert_whole(&scene.hosts(), &ledger.close().keys);
    assert_eq!(pids(&scene, &scene.members), members, "a healthy member was restarted");
    assert!(!play(&scene, START, "--join").assert_code(DONE).says("changed=1"));

    lose_disk(&scene, &scene.others[0]);
    play(&scene, START, "").assert_code(HOSTS_FAILED).assert_says("could erase acknowledged writes");
    assert!(!has_log(&scene, &scene.others[0]));
}

#[test]
fn a_playbook_may_found_a_cluster() {
    let lab = lab::require!("3.5");
    let (hosts, cluster) = (lab.boot_etcd("3.5", &["node1", "node2", "node3"]), Cluster::new(Layout::Debian));
    hosts.iter().for_each(|host| cluster.provision(host, &hosts));
    lab.write_inventory(&[("etcd", &hosts)]);
    // The third founder starts beside a cluster that is already live.
    lab.write("site.yml", format!("- {{hosts: all, become: true, serial: 2, tasks: [{START}]}}"));
    lab.succeed("playbook site.yml");
    cluster.assert_whole(&hosts, None, &[]);
}

#[test]
fn the_built_in_playbooks_add_tune_and_remove() {
    let scene = spares!(Debian, "3.5", 2 + 0);
    let worker = scene.lab.boot(&["worker"]);
    let hosts = [scene.members.as_slice(), &worker].concat();
    scene.list(&hosts);
    let keys = some_writes(&scene, &scene.members[0]);

    let add = "playbook playbooks/add-workers.yml -e workers=worker -e member=node1";
    without_change(&scene, &format!("{add} --check"), DONE);
    scene.succeed(add);
    let client = scene.cluster.client(&worker[0]);
    assert!(client.members().unwrap().iter().any(|member| member.name == "worker" && !member.learner));
    assert!(keys.iter().all(|key| client.get(key).unwrap().is_some()));
    assert_eq!(client.get_v2(Scene::KEY).unwrap(), "kept");
    assert!(!scene.succeed(add).says("changed: ["));

    let set = "playbook playbooks/set-etcd-option.yml -e members=node1,node2 -e file=/etc/default/etcd \
               -e option=ETCD_SNAPSHOT_COUNT";
    scene.succeed(&format!("{set} -e value=5000"));
    scene.quorate(&format!("{set} -e value=many")).assert_code(HOSTS_FAILED).assert_says("was put back on node1");
    for host in &scene.members {
        scene.cluster.wait_until_serving(from_ref(host));
        host.sh(&format!("grep -az ETCD_SNAPSHOT_COUNT=5000 /proc/{}/environ", scene.cluster.pid(host)));
    }

    let remove = "playbook playbooks/remove-workers.yml -e workers=worker";
    scene.succeed(remove).assert_says("changed=1");
    scene.assert_whole(&scene.members, &keys);
    scene.succeed(remove).assert_says("changed=0");
}
