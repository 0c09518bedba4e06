//! `defrag`, and the quota.

use lab::{Cluster, Layout, Scene, wait_for};
use serde_json::json;

use crate::support::*;
use crate::watch::*;

const QUOTA: u64 = 6 << 20;

fn size(scene: &Scene, host: &lab::Host) -> u64 {
    let status = wait_for("it tells its size", || scene.cluster.client(host).v3("maintenance/status", &json!({})));
    status["dbSize"].as_str().unwrap().parse().unwrap()
}

fn a_full_cluster_is_cured(release: &'static str) {
    let cluster = Cluster::new(Layout::Debian).with("quota-backend-bytes", &QUOTA.to_string());
    let scene = Scene::with_spares(lab::require!(release), cluster, release, 3, 0);
    let (members, value) = (&scene.members, "x".repeat(100_000));
    let overwrite = |host| scene.cluster.client(host).put("churn", &value);
    while size(&scene, &members[0]) < QUOTA / 20 * 17 {
        drop(overwrite(&members[0]));
        std::thread::sleep(std::time::Duration::from_millis(40));
    }
    let report = scene.quorate("doctor");
    assert!(report.says("near-quota") && report.says("quorate defrag --compact"), "{report}");

    let (processes, led) = (pids(&scene, members), leader(&scene, members));
    let run = scene.succeed("defrag --yes");
    assert_eq!(hosts_at(&run, "defragment").last(), Some(&&*led.name), "the leader should go last in {run}");
    assert_eq!(hosts_at(&run, "compact").len(), 0, "old values went unasked in {run}");

    while !overwrite(&members[0]).is_err_and(|error| error.to_string().contains("space exceeded")) {}
    lab::wait_until("doctor finds the alarm", || scene.quorate("doctor").says("NOSPACE"));
    without_change(&scene, "defrag --dry-run", DONE).assert_says("is full at").assert_says("up to revision");

    // A client that keeps trying makes more members raise the alarm after the plan was made.
    let mut run = scene.start("defrag --yes");
    run.wait_for_line(is_step);
    members.iter().for_each(|host| drop(overwrite(host)));
    run.wait().assert_code(DONE);

    let keys = members.iter().map(|host| put(&scene, host, &format!("after/{host:?}"))).collect::<Vec<_>>();
    scene.assert_whole(members, &keys);
    assert_eq!(scene.cluster.client(&members[1]).get("churn").unwrap(), Some(value.clone()));
    assert!(members.iter().all(|host| size(&scene, host) < QUOTA / 4), "a member's store is still large");
    assert_eq!(scene.findings(DONE), [].into());
    assert_eq!(pids(&scene, members), processes, "a member was restarted");
}

#[test]
fn a_full_cluster_is_cured_on_3_1() {
    a_full_cluster_is_cured("3.1");
}

#[test]
fn a_full_cluster_is_cured_on_3_5() {
    a_full_cluster_is_cured("3.5");
}
