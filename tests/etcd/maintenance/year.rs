//! An operator's year on hosts that begin with nothing, while a client writes.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use itertools::Itertools;
use lab::{Finished, Host, Lab, Running, wait_until};

use crate::support::*;

/// Writes through each member in turn, with or without TLS, and lists the keys that were acknowledged.
const CLIENT: &str = r#"#!/bin/sh
while :; do
    for url in $URLS; do
        key=year-$((number += 1))
        curl --silent --fail --max-time 1 --cacert /root/ca.crt --cert /root/client.pem --output /dev/null \
            --data "{\"key\": \"$(printf $key | base64)\"}" "$url/v3/kv/put" && echo $key >>/root/acknowledged && sleep 0.3
    done
    sleep 0.1
done
"#;

struct Site {
    lab: Lab,
    members: Vec<Host>,
    client: Host,
}

#[test]
fn from_bare_hosts_to_a_restore_from_s3() {
    let lab = lab::require!("3.5");
    let (Some(programs), Some(weed)) = (lab::assets::etcd("3.5"), lab::assets::seaweedfs()) else { return };
    let mut members = lab.boot(&["node1", "node2", "node3", "node4"]);
    let site = Site { client: members.remove(3), members, lab };
    let (lab, members) = (&site.lab, &site.members);
    lab.write_inventory(&[("etcd", members)]);
    let pack = ["-c", "-I", "gzip -1", "-f", "etcd.tar.gz", "-C", programs.to_str().unwrap(), "."];
    lab.run("tar", &pack).assert_code(0);
    lab.quorate(&["bootstrap", "--yes"]).assert_code(BAD_INPUT).assert_says("--install");
    lab.succeed("bootstrap --install etcd.tar.gz --yes");
    assert_eq!(lab.findings(DONE), [].into());
    site.start_client();

    let most_down = site.watch(|| {
        site.change("certs enable --peers-only --ca-dir ca");
        site.equip_client("ca/ca.crt", "ca");
        site.change("certs enable --ca-dir ca");
        assert_ne!(site.client.try_sh(&format!("curl -sf http://{}:2379/version", members[0].address())).code, Some(0));
        site.change("config set quota-backend-bytes=4000000000");
        site.change("certs rotate-ca --ca-dir new-ca");
        site.equip_client("new-ca/bundle.crt", "new-ca");
        site.change("certs rotate-ca --ca-dir new-ca --finish");
        site.equip_client("new-ca/ca.crt", "new-ca");
        let boots =
            || members.iter().map(|host| host.sh("cat /proc/sys/kernel/random/boot_id")).collect::<BTreeSet<_>>();
        let before = boots();
        site.change("reboot --command >/root/patched");
        assert!(boots().is_disjoint(&before) && members.iter().all(|host| host.exists("/root/patched")));
    });
    assert_eq!(most_down, 1);
    let issuers = Lab::quorate(lab, &["certs", "list", "--json"]).json();
    assert!(issuers["certificates"].as_array().unwrap().iter().map(|it| &it["issuer"]).all_equal());

    let _server = serve_s3(lab, &weed);
    let acknowledged = site.acknowledged();
    assert!(site.keys().is_superset(&acknowledged), "writes were lost before the restore");
    for _ in 0..2 {
        with_s3(lab, "snapshot save s3://backups/etcd --keep 1").assert_code(DONE);
    }
    let listed = with_s3(lab, "snapshot list s3://backups/etcd/ --json").json();
    assert_eq!(listed["snapshots"].as_array().unwrap().len(), 1);
    site.etcdctl("del --prefix year-");
    with_s3(lab, "snapshot restore --latest s3://backups/etcd/ --yes")
        .assert_code(DONE)
        .assert_says("newest sound one");
    assert!(site.keys().is_superset(&acknowledged));

    lab.write_inventory(&[("etcd", &[members.as_slice(), std::slice::from_ref(&site.client)].concat())]);
    site.change("add node4 --install --ca-key new-ca/ca.key");
    assert_eq!(lab.findings(DONE), ["even-size".to_owned()].into(), "it should have the members' settings");
}

#[test]
fn bootstrap_installs_with_tls_and_finishes_after_a_cut() {
    let lab = lab::require!("3.5");
    let Some(programs) = lab::assets::etcd("3.5") else { return };
    let hosts = lab.boot(&["node1", "node2"]);
    lab.write_inventory(&[("etcd", &hosts)]);
    let line = format!("bootstrap --install {}/etcd --tls --ca-dir ca", programs.display());
    let planned = digest(&lab.succeed(&format!("{line} --dry-run")));
    assert!(!lab.home().join("ca").exists());
    let mut run = lab.start(&format!("{line} --yes --expect-plan {planned}"));
    assert!(run.wait_for_line(|line| line.contains("issue certificate")).is_some());
    run.kill();
    lab.succeed(&format!("{line} --yes"));
    assert_eq!(lab.findings(DONE), ["even-size".to_owned()].into());
    assert!(hosts.iter().all(|host| !host.read("/etc/etcd/etcd.env").contains("http://")));
    let without_certificate =
        format!("curl -sf --cacert /etc/etcd/pki/quorate-ca.crt https://{}:2379/version", hosts[1].address());
    assert_ne!(hosts[0].try_sh(&without_certificate).code, Some(0));
}

impl Site {
    fn start_client(&self) {
        let urls = self
            .members
            .iter()
            .flat_map(|host| ["http", "https"].map(|scheme| format!("{scheme}://{}:2379", host.address())));
        self.client.write_executable("/root/client", CLIENT);
        self.client
            .sh(&format!("touch /root/acknowledged; systemd-run --setenv 'URLS={}' /root/client", urls.format(" ")));
    }

    fn equip_client(&self, trusted: &str, folder: &str) {
        let read = |path: &str| std::fs::read_to_string(self.lab.home().join(path)).unwrap();
        self.client.write("/root/ca.crt", read(trusted));
        self.client
            .write("/root/client.pem", read(&format!("{folder}/client.crt")) + &read(&format!("{folder}/client.key")));
    }

    fn acknowledged(&self) -> BTreeSet<String> {
        self.client.read("/root/acknowledged").lines().map(str::to_owned).collect()
    }

    /// The client must get writes in both while the command runs and after it.
    #[track_caller]
    fn change(&self, line: &str) {
        let before = self.acknowledged().len();
        self.lab.succeed(&format!("{line} --yes"));
        let after = self.acknowledged().len();
        assert!(after > before, "no write was taken during {line}");
        wait_until("the client goes on writing", || self.acknowledged().len() > after);
    }

    fn etcdctl(&self, words: &str) -> String {
        let files =
            "--cacert /etc/etcd/pki/quorate-ca.crt --cert /etc/etcd/pki/node1.crt --key /etc/etcd/pki/node1.key";
        self.members[0].sh(&format!("/usr/local/bin/etcdctl --endpoints https://127.0.0.1:2379 {files} {words}"))
    }

    fn keys(&self) -> BTreeSet<String> {
        self.etcdctl("get --prefix year- --keys-only").split_whitespace().map(str::to_owned).collect()
    }

    /// Gives the most members that were down at once during `work`, and boots those that reboot.
    fn watch(&self, work: impl FnOnce() + Send) -> usize {
        let is_over = AtomicBool::new(false);
        let is_down = |host: &&Host| host.connect(2380, Duration::from_millis(500)).is_err();
        scope(|threads| {
            let booting = threads.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    self.members.iter().for_each(|host| _ = host.finish_reboot());
                    sleep(Duration::from_millis(200));
                }
            });
            let (working, mut most) = (threads.spawn(work), 0);
            while !working.is_finished() && !booting.is_finished() {
                // The hosts are not asked at one instant, so each must be down twice.
                let down = self.members.iter().filter(is_down).collect_vec();
                most = most.max(down.into_iter().filter(is_down).count());
                sleep(Duration::from_millis(50));
            }
            is_over.store(true, Ordering::Relaxed);
            most
        })
    }
}

/// On the loopback of the operator's machine, with the bucket `backups`, and only for signed requests.
fn serve_s3(lab: &Lab, weed: &Path) -> Running {
    lab.operator_firewall("");
    let identity =
        r#"{"name": "ops", "credentials": [{"accessKey": "ops", "secretKey": "secret"}], "actions": ["Admin"]}"#;
    lab.write("s3/config.json", format!(r#"{{"identities": [{identity}]}}"#));
    let mut command = lab.command(weed);
    command.args([
        "server",
        "-dir=s3",
        "-ip=127.0.0.1",
        "-s3",
        "-s3.config=s3/config.json",
        "-master.volumeSizeLimitMB=8",
    ]);
    let server =
        Running::start(command.args(["-volume.max=50", "-master.telemetry=false", "-volume.minFreeSpace=0"]), b"");
    let create = [
        "-sf",
        "-XPUT",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "--user",
        "ops:secret",
        "http://127.0.0.1:8333/backups",
    ];
    wait_until("the bucket is made", || lab.run("curl", &create).code == Some(0));
    server
}

fn with_s3(lab: &Lab, line: &str) -> Finished {
    let variables = [
        "AWS_ACCESS_KEY_ID=ops",
        "AWS_SECRET_ACCESS_KEY=secret",
        "AWS_ENDPOINT_URL=http://127.0.0.1:8333",
        "AWS_ALLOW_HTTP=true",
    ];
    let program = Lab::quorate_binary();
    let words = variables.into_iter().chain([program.to_str().unwrap(), "-i", "inventory"]).chain(line.split(' '));
    lab.run("env", &words.collect_vec())
}
