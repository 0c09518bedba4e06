//! Hosts that are dead, hang or are cut off.

use lab::wait_until;

use crate::support::*;

#[test]
fn every_kind_of_hang_ends_in_an_error() {
    let lab = lab::require!();
    let hosts = lab.boot(&["dead", "mute", "login", "sudo", "cut"]);
    lab.write_inventory(&[("all", &hosts)]);
    hosts[0].firewall("tcp dport 22 drop");
    hosts[1].sh("kill -STOP $(cat /run/sshd.pid)");
    hosts[2].sh("usermod -s /bin/bash ops; echo 'sleep 1000' >/home/ops/.bashrc");
    hosts[3].write_executable("/usr/local/bin/sudo", "#!/bin/sh\nsleep 1000\n");

    let report = lab.line("run all:!cut -b -T 3 --json -a true").assert_code(UNREACHABLE).json();
    for host in &hosts[..4] {
        let answer = &report["hosts"][&host.name];
        assert_eq!(answer["status"], "unreachable", "{report}");
        assert!(answer["result"]["msg"].as_str().unwrap().contains("timed out after 3 s"), "{report}");
    }

    let script = "touch /tmp/begun; sleep 1000";
    let keepalive = "--ssh-extra-args=-o ServerAliveInterval=2";
    let running = lab.start_quorate(&["run", "cut", "-T100", keepalive, "-m", "shell", "-a", script]);
    wait_until("the command runs", || hosts[4].exists("/tmp/begun"));
    hosts[4].power_off();
    running.wait().assert_code(UNREACHABLE).assert_says("the host stopped answering");
}
