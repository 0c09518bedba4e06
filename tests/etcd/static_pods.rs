//! etcd as kubeadm's static pod, under the real kubelet and containerd.

use std::slice::from_ref;

use lab::assets::NEWEST;
use lab::containers::{self, MANIFEST, PKI, STOPPED_MANIFEST};
use lab::{Cluster, Host, Layout, Scene, in_parallel, wait_for, wait_until};

use crate::support::*;

#[track_caller]
pub fn assert_only_the_manifest(hosts: &[Host]) {
    for host in hosts {
        assert_eq!(host.sh("ls -A /etc/kubernetes/manifests"), "etcd.yaml\n", "on {host:?}");
    }
}

fn lose_disk_and_boot(host: &Host, firewall: &str) {
    host.power_off();
    host.sh("rm -r /var/lib/etcd/member");
    host.firewall(firewall);
    host.power_on();
}

#[test]
fn new_hosts_join_and_an_emptied_first_node_is_joined_again() {
    let scene = in_containers!(Kubeadm, 1 + 2);
    let (hosts, first) = (scene.hosts(), &scene.members[0]);
    hosts[2].sh(&format!("rm -r {PKI}"));
    hosts[2].write("/etc/systemd/system/etcd.service", "[Service]\nExecStart=/usr/bin/docker run -v /d:/d etcd:v3.4.0 --data-dir=/d\n[Install]\nWantedBy=multi-user.target\n");
    let process = scene.cluster.pid(first);
    scene.succeed("add node2 node3 --yes");
    scene.assert_whole(&hosts, &[]);
    assert_eq!(scene.cluster.pid(first), process, "a healthy member was restarted");
    assert_only_the_manifest(&hosts);
    let manifest = hosts[2].read(MANIFEST);
    assert!(
        manifest.contains(&format!("advertise-client-urls: {}\n", scene.cluster.client_url(&hosts[2]))),
        "{manifest}"
    );
    assert!(
        manifest.contains(Layout::SITE_COMMENT) && !manifest.contains(&format!("{}:", first.address())),
        "{manifest}"
    );
    assert_eq!(hosts[2].sh(&format!("stat -c %a {MANIFEST} {PKI}/healthcheck-client.key")), "600\n600\n");
    // kubeadm checks a certificate that it finds against the one that it would make.
    let config = first.read("/root/kubeadm.yaml").replace("node1", "node2");
    hosts[1].write("/root/kubeadm.yaml", config.replace(&first.address().to_string(), &hosts[1].address().to_string()));
    for name in ["server", "peer", "healthcheck-client"] {
        let said = hosts[1].sh(&format!("kubeadm init phase certs etcd-{name} --config /root/kubeadm.yaml"));
        assert!(said.contains("Using existing"), "{said}");
    }

    scene.succeed("doctor").assert_says("unguarded-manifest on node1\n").assert_says("bootstrap a second cluster");
    let (old_id, keys) = (member_id(&scene, first), some_writes(&scene, &hosts[1]));
    // Its API server would write to it before the others reach it.
    lose_disk_and_boot(first, "tcp dport 2380 reject with tcp reset");
    put(&scene, first, "registry/namespaces/default");
    scene.assert_diagnosis("data-divergence");
    first.firewall("");
    scene.quorate("recover-cluster --yes").assert_code(REFUSED).assert_says("registry/namespaces/default");
    scene.succeed("recover-cluster --yes --discard-foreign-data");
    assert_ne!(member_id(&scene, first), old_id);
    scene.assert_whole(&hosts, &keys);
    assert_eq!(scene.findings(DONE), [].into());

    lose_disk_and_boot(first, "");
    wait_until("it refuses to start", || scene.cluster.log(first).contains("cannot fetch cluster info"));
    assert!(!has_log(&scene, first));
    scene.assert_diagnosis("empty-data-dir");
}

#[test]
fn a_first_node_that_bootstraps_again_and_crashes_is_joined_again() {
    let scene = in_containers!(Kubeadm, 1 + 2);
    let (hosts, first) = (scene.hosts(), &scene.members[0]);
    scene.succeed("add node2 node3 --yes");
    let (old_id, keys) = (member_id(&scene, first), some_writes(&scene, first));
    // A leader that is elected after the loss would fill it again.
    let transfer = serde_json::json!({"targetID": member_id(&scene, &hosts[1]).to_string()});
    scene.cluster.client(first).v3("maintenance/transfer-leadership", &transfer).unwrap();
    some_writes(&scene, first);
    lose_disk_and_boot(first, "");
    wait_until("it crashes", || scene.cluster.log(first).contains("is out of range"));
    scene.succeed("add node1 --yes");
    assert_ne!(member_id(&scene, first), old_id);
    scene.assert_whole(&hosts, &keys);
}

#[test]
fn what_is_wrong_with_the_kubelet_a_manifest_or_a_disk_is_found() {
    let scene = in_containers!(Kubeadm, 3 + 0);
    let (hosts, host) = (&scene.members, &scene.members[0]);
    host.sh("systemctl stop kubelet");
    scene.assert_diagnosis("kubelet-down");
    without_change(&scene, "restart --yes", REFUSED).assert_says("systemctl start kubelet");
    host.sh(&format!("cp {MANIFEST} {MANIFEST}.bak; systemctl start kubelet"));
    scene.assert_diagnosis("duplicate-manifest");
    // The kubelet may replace the pod with the copy's. Until that one runs, the refusal is that the member is down.
    wait_for("the refusal names the copy", || match scene.quorate("restart --yes").assert_code(REFUSED) {
        refused if refused.says("etcd.yaml.bak") => Ok(()),
        refused => Err(refused),
    });
    host.sh(&format!("systemctl stop kubelet; rm {MANIFEST}.bak; systemctl start kubelet"));

    // As on a node that kubeadm joined. The leader remembers what the member had, so the member crashes.
    let emptied = hosts.iter().find(|host| !scene.cluster.client(host).is_leader().unwrap()).unwrap();
    let old_id = member_id(&scene, emptied);
    emptied.power_off();
    emptied.sh(&format!("rm -r /var/lib/etcd/member; sed -i s/cluster-state=new/cluster-state=existing/ {MANIFEST}"));
    emptied.power_on();
    wait_until("it crashes", || scene.cluster.log(emptied).contains("is out of range"));
    scene.assert_diagnosis("empty-data-dir");
    scene.succeed("recover-cluster --yes");
    assert_ne!(member_id(&scene, emptied), old_id);
    let process = scene.cluster.pid(emptied);
    scene.succeed("fix-start-script --yes");
    assert_eq!((scene.findings(DONE), scene.cluster.pid(emptied)), ([].into(), process));

    // A run that dies as it stops a member may leave the process without its manifest.
    host.sh(&format!("pkill -STOP -x kubelet; mv {MANIFEST} {STOPPED_MANIFEST}"));
    assert!(scene.findings(DONE).contains("not-enabled"));
    scene.succeed("recover-cluster --yes");
    assert_only_the_manifest(hosts);
    host.sh("systemctl kill --signal KILL kubelet; systemctl restart kubelet");
}

#[test]
fn members_are_upgraded_guarded_and_edited_one_at_a_time() {
    let scene = in_containers!(Kubeadm, 3 + 0);
    let hosts = &scene.members;
    let ledger = scene.cluster.ledger(hosts);
    let image = containers::image(NEWEST);
    scene.quorate(&format!("upgrade {image} --yes")).assert_code(FAILED).assert_says("could not be fetched");
    in_parallel(hosts, |host| containers::load_image(host, Layout::Kubeadm, NEWEST));
    scene.succeed(&format!("upgrade {image} --yes")).assert_says("API server");
    assert!(hosts.iter().all(|host| host.read(MANIFEST).contains(&image)));
    assert_eq!(scene.findings(DONE), [].into());

    let processes = pids(&scene, hosts);
    let edit = format!("{{replace: {{path: {MANIFEST}, regexp: 'snapshot-count=.*', replace: snapshot-count=9000}}}}");
    scene.lab.write("site.yml", format!("- {{hosts: all, become: true, gather_facts: false, tasks: [{edit}]}}"));
    scene.succeed("playbook site.yml").assert_says("members take turns");
    assert!(pids(&scene, hosts).iter().zip(&processes).all(|(new, old)| new != old), "the play did not wait");
    scene.assert_whole(hosts, &ledger.close().keys);
    assert_only_the_manifest(hosts);
}

fn kubectl(host: &Host, words: &str) -> String {
    wait_for("the API server answers", || match host.try_sh(&format!("kubectl {words}")) {
        done if done.code == Some(0) => Ok(done.stdout),
        failed => Err(failed),
    })
}

#[test]
fn a_control_plane_keeps_its_objects_through_a_restore_and_a_lost_quorum() {
    let lab = lab::require!("3.5");
    if !lab::assets::has_containers() {
        return;
    }
    let (cluster, hosts) = (Cluster::new(Layout::Kubeadm), lab.boot_for(Layout::Kubeadm, "3.5", &["node1", "node2"]));
    let (control, second) = (&hosts[0], &hosts[1]);
    containers::kubeadm_init(&cluster, control);
    cluster.provision_spare(second, &hosts);
    lab.write_inventory(&[("etcd", &hosts)]);
    let objects = || kubectl(control, "--namespace kube-public get secrets --output name");
    let restart_api_server = || {
        control.sh("pkill --signal KILL --exact kube-apiserver || true");
        wait_until("it has ended", || control.try_sh("pgrep -x kube-apiserver").code != Some(0));
    };

    kubectl(control, "--namespace kube-public create secret generic before");
    lab.succeed("snapshot save saved.db");
    kubectl(control, "--namespace kube-public create secret generic dropped");
    lab.succeed("snapshot restore saved.db --yes").assert_says("restart kube-apiserver");
    restart_api_server();
    assert_eq!(objects(), "secret/before\n");

    lab.succeed("add node2 --yes");
    kubectl(control, "--namespace kube-public create secret generic later");
    // After this reboot the kubelet reaches no API server, and so does not stop a pod whose manifest has gone.
    second.power_off();
    cluster.cut_power(from_ref(control));
    wait_until("etcd runs again", || cluster.is_active(control));
    lab.succeed("recover-cluster --lost node2 --yes").assert_says("restart kube-apiserver");
    assert_eq!(objects(), "secret/before\nsecret/later\n");
    assert_eq!(control.sh("ls -A /etc/kubernetes/manifests | grep -v ^kube-"), "etcd.yaml\n");
}

#[test]
fn with_only_crictl_the_kubelet_runs_the_one_off_programs() {
    let scene = in_containers!(Kubeadm, 1 + 0);
    let (hosts, host) = (&scene.members, &scene.members[0]);
    let keys = some_writes(&scene, host);
    scene.succeed("snapshot save saved.db");
    host.sh("mv /usr/bin/ctr /usr/bin/docker /usr/bin/podman /opt");
    add_entry(&scene, "https://10.80.255.1:2380", false);
    scene.quorate("snapshot restore saved.db --yes --lost 10.80.255.1").assert_code(REFUSED).assert_says("etcdutl");

    host.write_executable("/usr/bin/crictl", include_str!("../lab/hosts/crictl.sh"));
    scene.succeed("recover-cluster --yes");
    scene.assert_whole(hosts, &keys);
    scene.succeed("snapshot restore saved.db --yes");
    scene.cluster.assert_whole(hosts, None, &keys);
    assert_only_the_manifest(hosts);
}

/// Kills `line` at every `stride`th step in turn, and runs it again. `prepare` comes before each, and `check` after.
fn kill_at_steps(scene: &Scene, line: &str, stride: usize, prepare: impl Fn(), check: impl Fn()) {
    for step in (stride..).step_by(stride) {
        prepare();
        let was_killed = crate::killed::kill_and_finish(&scene.lab, line, step, || ());
        check();
        if !was_killed {
            return assert!(step > stride, "the steps were not announced");
        }
    }
}

fn a_killed_join(stride: usize) {
    let scene = in_containers!(Kubeadm, 1 + 1);
    let (hosts, new) = (scene.hosts(), &scene.others[0]);
    let process = scene.cluster.pid(&hosts[0]);
    let make_it_new = || {
        scene.succeed("remove node2 --yes");
        new.sh("rm -rf /etc/kubernetes/quorate /etc/kubernetes/pki /var/lib/quorate /var/lib/etcd");
    };
    kill_at_steps(&scene, "add node2 --yes", stride, make_it_new, || {
        scene.assert_whole(&hosts, &[]);
        assert_only_the_manifest(&hosts);
        assert_eq!(scene.cluster.pid(&hosts[0]), process, "a healthy member was restarted");
        assert!(!scene.succeed("doctor").says("node2"), "work was left undone");
        assert!(new.exists(&format!("{PKI}/healthcheck-client.crt")));
    });
}

fn a_killed_rebuild(stride: usize) {
    let scene = in_containers!(Kubeadm, 1 + 0);
    let survivor = &scene.members[0];
    let keys = some_writes(&scene, survivor);
    // A second voter that never starts costs the quorum, as a lost one does.
    let lose_the_quorum = || _ = add_entry(&scene, "https://10.80.255.1:2380", false);
    kill_at_steps(&scene, "recover-cluster --yes", stride, lose_the_quorum, || {
        scene.assert_whole(from_ref(survivor), &keys);
        assert_only_the_manifest(from_ref(survivor));
        assert_eq!(survivor.sh("ctr --namespace k8s.io containers list | grep -c quorate || true"), "0\n");
    });
}

#[test]
fn a_join_killed_at_some_steps() {
    a_killed_join(6);
}

#[test]
fn a_rebuild_killed_at_some_steps() {
    a_killed_rebuild(3);
}

#[test]
#[ignore = "takes ten minutes"]
fn a_join_killed_at_every_step() {
    a_killed_join(1);
}

#[test]
#[ignore = "takes five minutes"]
fn a_rebuild_killed_at_every_step() {
    a_killed_rebuild(1);
}

#[test]
fn routine_jobs_need_no_program_on_the_host() {
    let scene = in_containers!(Kubeadm, 1 + 0);
    let host = &scene.members[0];
    scene.succeed("snapshot schedule --every 1d --yes").assert_says("saved /var/lib/quorate/backups/scheduled-");
    scene.succeed("config set max-wals=9 --yes");
    assert!(host.read(MANIFEST).contains("- --max-wals=9"));
    scene.lab.write("ca.key", scene.cluster.authority().unwrap().key_pem());
    scene.succeed("certs renew --all --ca-key ca.key --yes").assert_says("peer.crt");
    scene.succeed("certs rotate-ca --ca-dir ca --yes");
    scene.assert_whole(&scene.members, &[]);
    scene.succeed("certs rotate-ca --ca-dir ca --finish --yes");
    let listing = scene.succeed("certs list --json").json();
    assert!(
        listing["certificates"].as_array().unwrap().iter().all(|it| it["issuer"].to_string().contains("etcd CA 2"))
    );
    host.sh("systemctl start quorate-snapshot");

    let mut reboot = scene.start("reboot --yes");
    reboot.wait_for_line(|line| line.contains(": reboot: "));
    lab::wait_until("the host has shut down", || host.finish_reboot());
    reboot.wait().assert_code(DONE);
    assert_eq!(scene.findings(DONE), ["single-voter".to_owned()].into());
}
