//! A question that gets no answer makes nothing healthy or down, and is no reason to stop anything.

use lab::in_parallel;

use crate::support::*;

#[test]
fn a_firewall_on_loopback_stops_no_member() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    scene.lab.write(
        "site.yml",
        "- {hosts: all, become: true, gather_facts: false, tasks: [service: name=etcd state=restarted]}",
    );
    in_parallel(&scene.members, |host| host.firewall("iif lo tcp dport 2379 reject"));
    assert_eq!(scene.findings(UNHEALTHY), ["not-checked".to_owned()].into());
    let status = scene.quorate("status --json").assert_code(UNHEALTHY).json();
    assert_eq!(status["tally"]["up"], 3, "the members should have been asked from one another's hosts: {status}");
    without_change(&scene, "recover-cluster --yes", REFUSED).assert_says("gives no answer");
    without_change(&scene, "playbook site.yml", 2).assert_says("gives no answer");

    in_parallel(&scene.members, |host| host.firewall("tcp dport 2379 drop"));
    scene.quorate("doctor").assert_code(UNHEALTHY).assert_says("Health unknown");
    without_change(&scene, "recover-cluster --yes", REFUSED);

    // With a quorum beside it, the one that cannot be asked is left alone, unless it is named.
    in_parallel(&scene.members[..2], |host| host.firewall(""));
    without_change(&scene, "recover-cluster --yes", REFUSED).assert_says("node3");
    scene.succeed("remove node3 --yes");
    scene.assert_whole(&scene.members[..2], &[]);
}

#[test]
fn members_that_were_not_inspected_are_not_down() {
    let scene = spares!(Kubespray, "3.5", 3 + 0);
    scene.list(&scene.members[..1]);
    assert_eq!(scene.findings(DONE), ["not-inspected".to_owned()].into());
    assert!(!scene.succeed("status").says("Healthy"));
    without_change(&scene, "recover-cluster --lost etcd-node2,etcd-node3 --yes", REFUSED).assert_says("is not lost");

    // These two are cut off from the first and serve on, and their sshd turns us away.
    scene.list(&scene.members);
    scene.cluster.stop(&scene.members[..1]);
    for host in &scene.members[1..] {
        host.write("/home/ops/.ssh/authorized_keys", "");
        host.firewall(&format!("ip saddr {} drop", scene.members[0].address()));
    }
    without_change(&scene, "recover-cluster --lost node2,node3 --yes", REFUSED).assert_says("--fenced");
    in_parallel(&scene.members[1..], |host| host.sh("systemctl kill --signal KILL etcd; systemctl stop etcd"));
    scene.succeed("recover-cluster --lost node2,node3 --fenced --yes");
    scene.assert_whole(&scene.members[..1], &[]);
    assert!(scene.findings(DONE).contains("single-voter"));
}

#[test]
fn a_host_named_as_lost_is_waited_for_only_if_it_accepts_the_connection() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let [survivor, slow, silent] = &scene.members[..] else { unreachable!() };
    let rebuild = "recover-cluster --lost node2,node3 --yes -v";
    silent.power_off_behind_router();
    scene.cluster.stop(std::slice::from_ref(slow));

    slow.sh("systemctl kill --signal STOP ssh");
    let mut run = scene.start(rebuild);
    run.wait_for_line(|line| line.contains("node3: login")).expect("the silent host is given up");
    slow.sh("systemctl kill --signal CONT ssh");
    run.wait().assert_code(REFUSED).assert_says("node2 can be reached, and has its data");

    slow.power_off_behind_router();
    let restore = scene.quorate("snapshot restore --latest --lost node2,node3 --dry-run");
    restore.assert_code(REFUSED).assert_says("no answer within 4 s");
    scene.succeed(rebuild);
    scene.assert_whole(std::slice::from_ref(survivor), &[]);
}

#[test]
fn a_process_that_hangs_is_restarted() {
    let scene = spares!(Debian, "3.4", 3 + 0);
    let hung = &scene.members[2];
    let id = member_id(&scene, hung);
    hung.sh("systemctl kill --signal STOP etcd");
    scene.cluster.wait_until_serving(&scene.members[..2]);
    scene.assert_diagnosis("member-down");
    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.members, &[]);
    assert_eq!(member_id(&scene, hung), id);
}

#[test]
fn a_host_whose_disk_hangs_is_given_up_on() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    // Opening a pipe that nobody writes to waits for ever, as reading a dead network volume does.
    scene.members[2].sh("mkfifo /srv/hosts");
    scene.members[2].set_variable("etcd_hosts_file", "/srv/hosts");
    scene.list(&scene.members);
    let doctor = scene.quorate("doctor").assert_code(UNHEALTHY).assert_says("could not be read within 60 s");
    assert!(doctor.says("serves, but its host could not be inspected") && !doctor.says("member-down"), "{doctor}");
}
