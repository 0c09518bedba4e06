//! Following a run's steps, and a client that cannot run without etcd.

use lab::{Finished, Host, Scene, wait_until};

use crate::support::*;

/// The host of a line of progress that announces `step`.
fn host_at<'a>(line: &'a str, step: &str) -> Option<&'a str> {
    let (host, rest) = line.split_once("] ").filter(|_| is_step(line))?.1.split_once(": ")?;
    rest.starts_with(step).then_some(host)
}

/// The hosts on which a run began `step`, in order.
pub fn hosts_at<'a>(run: &'a Finished, step: &str) -> Vec<&'a str> {
    run.stderr.lines().filter_map(|line| host_at(line, step)).collect()
}

/// Kills a run as it first begins `step`.
#[track_caller]
pub fn kill_at(scene: &Scene, line: &str, step: &str) {
    let mut run = scene.start(line);
    let began = run.wait_for_line(|line| host_at(line, step).is_some());
    let killed = run.kill();
    assert!(began.is_some(), "there was no step {step:?} in {killed}");
}

pub fn leader<'a>(scene: &Scene, hosts: &'a [Host]) -> &'a Host {
    let leads = |host: &&Host| scene.cluster.client(host).is_leader().unwrap_or(false);
    lab::wait_for("a member leads", || hosts.iter().find(leads).ok_or("none does"))
}

/// Starts a unit that requires etcd, as Calico does, and runs `on_start` each time that it starts.
pub fn start_calico(host: &Host, on_start: &str) {
    host.write_executable("/usr/local/bin/calico", format!("#!/bin/sh\n{on_start}\nexec sleep infinity\n"));
    // A stray never becomes ready, and nothing that waits for that would start.
    let order = if on_start.is_empty() { "" } else { "After=etcd.service" };
    let unit = format!("[Unit]\nRequires=etcd.service\n{order}\n\n[Service]\nExecStart=/usr/local/bin/calico\n");
    host.write("/etc/systemd/system/calico.service", unit);
    host.sh("systemctl start --no-block calico");
    assert_calico_runs(host);
}

#[track_caller]
pub fn assert_calico_runs(host: &Host) {
    wait_until(&format!("calico runs on {host:?}"), || host.try_sh("systemctl is-active calico").code == Some(0));
}
