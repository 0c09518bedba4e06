//! `certs list` and `certs renew`.

use lab::{Cluster, Layout, Scene, in_parallel};
use rcgen::{DnType, ExtendedKeyUsagePurpose, date_time_ymd};
use serde_json::Value;

use crate::support::*;
use crate::watch::kill_at;

const FOLDER: &str = Cluster::CERTIFICATES;

fn with_tls(members: usize) -> Option<Scene> {
    let cluster = Cluster::new(Layout::Debian).with_tls();
    let scene = Scene::with_spares(lab::Lab::in_namespaces(&["3.5"])?, cluster, "3.5", members, 0);
    scene.lab.write("ca.key", scene.cluster.authority()?.key_pem());
    Some(scene)
}

fn listed(scene: &Scene, field: &str) -> Vec<Value> {
    let listing = scene.succeed("certs list --json").json();
    let own = listing["certificates"].as_array().unwrap().iter().filter(|it| it["uses"][0] == "server");
    own.map(|it| it[field].clone()).collect()
}

#[test]
fn a_renewal_keeps_all_but_the_dates_and_survives_a_cut() {
    let Some(scene) = with_tls(3) else { return };
    let keys = some_writes(&scene, &scene.members[0]);
    without_change(&scene, "certs renew --ca-key ca.key --yes", DONE).assert_says("No certificate ends within 30 days");
    without_change(&scene, "certs renew --all --yes", REFUSED).assert_says("--ca-key");
    scene.lab.write("other.key", lab::Authority::new("other").key_pem());
    without_change(&scene, "certs renew --all --ca-key other.key --yes", REFUSED).assert_says("does not belong");

    let details = |host: &lab::Host| {
        scene.lab.write(&host.name, host.read(&format!("{FOLDER}/member.pem")));
        let fields = ["-subject", "-pubkey", "-ext", "subjectAltName,extendedKeyUsage"];
        let shown = scene.lab.run("openssl", &[&["x509", "-noout", "-in", &host.name][..], &fields].concat());
        shown.assert_code(0).stdout + &host.sh(&format!("stat -c '%U %a' {FOLDER}/member*"))
    };
    let (before, ends) = (in_parallel(&scene.members, details), listed(&scene, "not_after"));
    kill_at(&scene, "certs renew --all --days 90 --ca-key ca.key --yes", "renew certificate");
    scene.succeed("certs renew --all --days 90 --ca-key ca.key --yes");
    assert_eq!(in_parallel(&scene.members, details), before);
    assert!(listed(&scene, "not_after").iter().all(|end| !ends.contains(end)));
    scene.assert_whole(&scene.members, &keys);
}

#[test]
fn members_that_still_run_on_expired_certificates_are_not_stopped() {
    let Some(scene) = with_tls(3) else { return };
    let keys = some_writes(&scene, &scene.members[0]);
    for host in &scene.members {
        let names = [&host.name, &host.address().to_string(), "127.0.0.1"];
        let (certificate, key) = scene.cluster.authority().unwrap().issue_with(&names, |request| {
            request.not_after = date_time_ymd(2001, 1, 1);
            request.distinguished_name.push(DnType::OrganizationName, "system:masters");
            request.extended_key_usages =
                vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        });
        host.write(&format!("{FOLDER}/member.pem"), certificate);
        host.write(&format!("{FOLDER}/member-key.pem"), key);
    }
    scene.cluster.stop(&scene.members[2..]);
    let (processes, subjects) = (pids(&scene, &scene.members[..2]), listed(&scene, "subject"));
    scene.quorate("doctor").assert_code(UNHEALTHY).assert_says("quorate certs renew");
    scene.succeed("certs renew --ca-key ca.key --yes");
    assert_eq!((pids(&scene, &scene.members[..2]), listed(&scene, "subject")), (processes, subjects));
    scene.assert_whole(&scene.members, &keys);
}
