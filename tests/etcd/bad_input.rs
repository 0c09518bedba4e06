//! Bad input gets one error that names its place, and changes nothing.

use lab::{Finished, Scene};

use crate::support::*;

#[track_caller]
fn one_error(scene: &Scene, line: &str, codes: &[i32]) -> Finished {
    let before = Fingerprint::of(scene);
    let finished = scene.quorate(line);
    assert!(codes.iter().any(|&code| finished.code == Some(code)), "expected one of {codes:?} from {finished}");
    let errors = finished.stderr.lines().filter(|line| line.starts_with("error")).count();
    assert_eq!(errors, 1, "expected one error from {finished}");
    before.assert_unchanged(scene, &finished);
    finished
}

#[test]
fn in_the_command_or_the_inventory() {
    let scene = spares!(Debian, "3.5", 1 + 1);
    let error = |line: &str| one_error(&scene, line, &[BAD_INPUT]);
    error("add node9 --yes").assert_says("node9");
    error("add --yes");
    error("replace node1 node9 --yes").assert_says("node9");
    error("render node9 --format env").assert_says("node9");
    error("status --group storage").assert_says("storage");
    error("add node2 --yes -i missing.ini").assert_says("missing.ini");
    scene.lab.write("broken.ini", "[etcd]\nnode1\n[etcd:vars\n");
    error("add node2 --yes -i broken.ini").assert_says("broken.ini:3");
}

#[test]
fn on_a_host() {
    let scene = spares!(Debian, "3.5", 1 + 1);
    let newcomer = &scene.others[0];
    let error = || one_error(&scene, "add node2 --yes", &[BAD_INPUT, REFUSED]).assert_says("node2");

    newcomer.sh("mv /home/ops/.ssh/authorized_keys /root/keys");
    error().assert_says("key");
    newcomer.sh("mv /root/keys /home/ops/.ssh/authorized_keys");

    let known_hosts = std::fs::read_to_string(scene.lab.write_known_hosts()).unwrap();
    scene.lab.write(".ssh/known_hosts", known_hosts.replace(&newcomer.public_key(), &scene.members[0].public_key()));
    error().assert_says("known_hosts");
    scene.lab.write_known_hosts();

    newcomer.write("/etc/sudoers.d/ops", "ops ALL=(ALL) ALL\n");
    error().assert_says("sudo").assert_says("password");
    newcomer.write("/etc/sudoers.d/ops", "ops ALL=(ALL) NOPASSWD: ALL\n");

    newcomer.sh("systemctl --quiet disable etcd; rm /usr/lib/systemd/system/etcd.service /usr/bin/etcd*");
    newcomer.sh("systemctl daemon-reload");
    error().assert_says("etcd");

    newcomer.power_off();
    error();
    scene.assert_whole(&scene.members, &[]);
}

#[test]
fn awkward_logins_are_not_bad_input() {
    let scene = spares!(Debian, "3.5", 1 + 1);
    for host in scene.hosts() {
        host.write("/etc/sudoers.d/tty", "Defaults requiretty\n");
        host.write("/home/ops/.bashrc", "echo 'Authorised use only'; echo 'Last backup: never' >&2\n");
        host.write("/etc/ssh/sshd_config.d/hardened.conf", "AllowTcpForwarding no\n");
        host.sh("systemctl restart ssh");
    }
    scene.succeed("add node2 --yes");
    scene.assert_whole(&scene.hosts(), &[]);
}
