//! `upgrade`, from Mantl's etcd to today's.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lab::{Cluster, Host, Layout, Scene, assets, wait_for};

use super::restart::replace_binary;
use crate::support::*;
use crate::watch::*;

/// Puts a release's etcd on the operator's machine as `etcd-RELEASE`, and gives its whole version.
fn download(scene: &Scene, release: &str) -> String {
    let binary = scene.lab.home().join(format!("etcd-{release}"));
    fs::copy(assets::etcd(release).unwrap().join("etcd"), &binary).unwrap();
    version_in(&scene.lab.run(binary, &["--version"]).stdout)
}

fn version_in(output: &str) -> String {
    output.split_whitespace().nth(2).unwrap().to_owned()
}

/// A program that claims to be this version, and does not start.
fn impostor(scene: &Scene, version: &str) {
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = --version ] || {{ echo it is broken; exit 1; }}\necho etcd Version: {version}\n"
    );
    fs::set_permissions(scene.lab.write("impostor", script), fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
fn assert_running(hosts: &[Host], version: &str) {
    for host in hosts {
        let said = host.sh("/proc/$(systemctl show etcd --property MainPID --value)/exe --version");
        assert_eq!(version_in(&said), version, "on {host:?}");
    }
}

/// Mantl with TLS, whose `ETCD_CA_FILE` alone makes certificates mandatory.
fn mantl() -> Cluster {
    let ca = format!("{}/ca.pem", Cluster::CERTIFICATES);
    ["", "peer-"].iter().fold(Cluster::new(Layout::Mantl).with_tls().with("snapshot-count", "100"), |cluster, side| {
        let without = cluster.with(&format!("{side}trusted-ca-file"), "").with(&format!("{side}client-cert-auth"), "");
        without.with(&format!("{side}ca-file"), &ca)
    })
}

#[test]
fn from_3_1_to_3_5_under_a_writing_client() {
    let lab = lab::require!("3.1", "3.2", "3.3", "3.4", "3.5");
    let scene = Scene::with_spares(lab, mantl(), "3.1", 3, 1);
    let (members, hosts) = (&scene.members, &scene.hosts());
    let [v3_2, v3_3, v3_4, v3_5] = ["3.2", "3.3", "3.4", "3.5"].map(|release| download(&scene, release));
    scene.succeed("add node4 --as gateway --yes");
    start_calico(&members[0], "");
    let ledger = scene.cluster.ledger(members);

    without_change(&scene, "upgrade etcd-3.3 --yes", REFUSED).assert_says("take 3.2 first");
    scene.quorate("upgrade etcd-3.3 --to 3.2.1 --yes").assert_code(BAD_INPUT).assert_says(&v3_3);
    scene.quorate("upgrade inventory --yes").assert_code(BAD_INPUT).assert_says("cannot tell which version");

    kill_at(&scene, "upgrade etcd-3.2 --yes", "start");
    scene.succeed("upgrade etcd-3.2 --yes");
    assert_running(hosts, &v3_2);
    without_change(&scene, "upgrade etcd-3.2 --yes", DONE);
    scene.succeed("upgrade etcd-3.3 --yes");
    assert_running(hosts, &v3_3);
    scene.quorate("upgrade etcd-3.2 --yes").assert_code(REFUSED).assert_says("quorate downgrade");

    let settings = || hosts.iter().map(|host| host.read(Layout::Mantl.settings_file())).collect::<Vec<_>>();
    let before = settings();
    impostor(&scene, &v3_4);
    let run = scene.quorate("upgrade impostor --yes").assert_code(FAILED).assert_says("it is broken");
    assert!(run.says("that was rolled back") && hosts_at(&run, "switch binary").len() == 2, "{run}");
    assert_running(hosts, &v3_3);
    assert_eq!(settings(), before);

    // The settings must follow even where a package has put the new binary in place.
    replace_binary(&members[1], &scene.lab.home().join("etcd-3.4"));
    scene.succeed("upgrade etcd-3.4 --yes");
    assert_running(hosts, &v3_4);
    for text in settings() {
        let wanted = ["ETCD_TRUSTED_CA_FILE=", "ETCD_CLIENT_CERT_AUTH=", "ETCD_ENABLE_V2=", Layout::SITE_COMMENT];
        assert!(wanted.iter().all(|line| text.contains(line)) && !text.contains("ETCD_CA_FILE"), "{text}");
    }

    impostor(&scene, "3.5.1");
    scene.quorate("upgrade impostor --yes").assert_code(REFUSED).assert_says("corrupt");
    let pack = r#"mkdir release; cp "$0"/etcd "$0"/etcdutl release; tar -c release | gzip -1 >etcd.tar.gz
        head -c 100000 etcd.tar.gz >cut.tar.gz"#;
    scene.lab.run("sh", &["-ec", pack, assets::etcd("3.5").unwrap().to_str().unwrap()]).assert_code(0);
    scene.quorate("upgrade cut.tar.gz --yes").assert_code(BAD_INPUT);
    scene.succeed("upgrade etcd.tar.gz --yes");
    assert_running(hosts, &v3_5);
    assert!(members[0].sh("etcdutl version").contains(&v3_5));
    impostor(&scene, "3.6.4");
    scene.quorate("upgrade impostor --yes").assert_code(REFUSED).assert_says("v2 keys");

    ledger.wait_for_more(5);
    scene.assert_whole(members, &ledger.close().keys);
    let versions =
        wait_for("it tells its version", || scene.cluster.client(&members[0]).request("GET", "/version", ""));
    assert_eq!(versions["etcdcluster"], "3.5.0");
    assert_calico_runs(&members[0]);
    assert_eq!(scene.findings(DONE), [].into());
}
