//! etcd as a StatefulSet, under a real API server, controller and kubelet.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use lab::statefulset::{Chart, StatefulSet};
use lab::{Cluster, Kubernetes, Running, in_parallel, wait_until};

use crate::support::*;

const KEYS: &[&str] = &["kept/1"];

impl Operate for StatefulSet<'_> {
    fn start(&self, line: &str) -> Running {
        let usual = format!("--helper-image {}", Kubernetes::HELPER_IMAGE);
        let image = if line.contains("--helper-image") { "" } else { &usual };
        let line = format!("{line} --statefulset {}/etcd {image}", self.namespace);
        self.kubernetes.start_quorate(&line.split_whitespace().collect::<Vec<_>>())
    }
}

fn with_a_key<'a>(kubernetes: &'a Kubernetes, namespace: &str, chart: Chart, replicas: usize) -> StatefulSet<'a> {
    let set = StatefulSet::create(kubernetes, namespace, chart, replicas);
    set.etcdctl(replicas - 1, "put kept/1 x");
    set
}

fn patch(set: &StatefulSet, patch: &str) {
    set.kubectl(&format!("patch statefulset etcd --patch '{patch}'"));
}

#[test]
fn scaling_restarts_no_member_and_deletes_no_claim() {
    let Some(kubernetes) = Kubernetes::raise() else { return };
    let set = with_a_key(&kubernetes, "plain", Chart::Plain, 2);
    let (processes, spec) = (set.processes(), set.get("statefulset etcd")["spec"].take());
    assert_eq!(
        set.findings(DONE),
        ["even-size", "no-disruption-budget", "unguarded-template"].map(String::from).into()
    );
    set.succeed("scale 3 --dry-run").assert_says("--initial-cluster-state=existing");
    assert!(!set.kubectl("get persistentvolumeclaims").contains("data-etcd-2"), "a dry run created a claim");
    set.quorate("scale 3 --yes --helper-image absent.invalid/busybox")
        .assert_code(REFUSED)
        .assert_says("absent.invalid");

    // etcd does not start with both of these directories, so the join fails and is rolled back.
    let mut failing = set.start("scale 3 --yes");
    failing.wait_for_line(|line| line.contains("member add"));
    kubernetes.host.sh(&format!("mkdir {0}/etcd/member {0}/etcd/proxy", set.volume(2)));
    failing.wait().assert_code(FAILED).assert_says("that was rolled back");
    set.assert_whole(2, KEYS);

    let mut scaling = set.start("scale 3 --yes");
    scaling.wait_for_line(|line| line.starts_with("looking at") || is_step(line));
    // A second run waits for the lock for a while, so on a quick machine it follows the first.
    let second = set.quorate("defrag --yes");
    let (code, words) =
        if second.code == Some(DONE) { (DONE, "etcd-2  defragment") } else { (REFUSED, "the lock is held by") };
    second.assert_code(code).assert_says(words);
    scaling.wait().assert_code(DONE);
    set.assert_whole(3, KEYS);
    set.succeed("scale 3 --yes").assert_says("Nothing to do");

    set.succeed("scale 2 --yes");
    set.assert_whole(2, KEYS);
    assert_eq!(set.get("statefulset etcd")["spec"], spec);
    assert!(set.get("persistentvolumeclaim data-etcd-2")["metadata"]["deletionTimestamp"].is_null());
    assert!(!set.findings(DONE).contains("removed-member"));

    // The pod comes back on the data of the member that was removed.
    set.kubectl("scale statefulset etcd --replicas 3");
    set.succeed("apply --yes").assert_says("wipe data");
    set.assert_whole(3, KEYS);
    assert!(set.processes().is_superset(&processes), "a healthy member was restarted");
    kubernetes.host.sh(&format!("ls -d {}/etcd/member.quorate-*", set.volume(2)));
    set.kubectl("delete pods --all --wait=false");
    wait_until("every pod is new", || set.processes().is_disjoint(&processes) && set.processes().len() == 3);
    set.assert_whole(3, KEYS);
}

#[test]
fn emptied_volumes_and_an_unstarted_entry_are_repaired() {
    let Some(kubernetes) = Kubernetes::raise() else { return };
    let set = with_a_key(&kubernetes, "plain", Chart::Plain, 3);
    // The two emptied pods bootstrap the cluster again, with the same IDs, before the last one is back.
    set.while_down(2, || [0, 1].into_iter().for_each(|ordinal| set.empty_volume(ordinal)));
    set.etcdctl(0, "put written/to-the-wrong-cluster x");
    set.quorate("recover-cluster --yes").assert_code(REFUSED).assert_says("--from");
    set.succeed("recover-cluster --from etcd-2 --discard-foreign-data --yes").assert_says("rebuild");
    set.assert_whole(3, KEYS);

    set.etcdctl(0, &format!("member add etcd-7 --learner --peer-urls {}", set.url("etcd-7", 2380)));
    set.empty_volume(2);
    set.kubectl("delete pod etcd-2");
    let found = set.findings(UNHEALTHY);
    assert!(found.contains("unstarted-member"), "{found:?}");
    set.succeed("recover-cluster --yes");
    set.assert_whole(3, KEYS);
    set.succeed("history").assert_says("member add");
}

/// A kubeconfig for a service account that has this Role.
fn user_with(set: &StatefulSet, name: &str, role: &str) -> String {
    set.kubernetes.apply(&set.namespace, &role.replace("name: quorate", &format!("name: {name}")));
    set.kubectl(&format!("create serviceaccount {name}"));
    set.kubectl(&format!("create rolebinding {name} --role {name} --serviceaccount {}:{name}", set.namespace));
    let token = set.kubectl(&format!("create token {name} --duration 2h"));
    let mut config =
        serde_json::from_str::<serde_json::Value>(&set.kubectl("config view --raw --output json")).unwrap();
    // The token comes from a credential plugin, as with a cloud's own tool.
    let credential = serde_json::json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token.trim()}});
    config["users"][0]["user"] = serde_json::json!({"exec": {
        "apiVersion": credential["apiVersion"], "command": "/bin/echo", "args": [credential.to_string()], "interactiveMode": "Never",
    }});
    set.kubernetes.host.write(&format!("/root/{name}.conf"), config.to_string());
    format!("--kubeconfig /root/{name}.conf")
}

#[test]
fn with_tls_a_password_and_ordered_pods_under_the_manuals_role() {
    let Some(kubernetes) = Kubernetes::raise() else { return };
    let set = with_a_key(&kubernetes, "hardened", Chart::Hardened, 3);
    for words in [&format!("user add root:{}", Cluster::PASSWORD), "user grant-role root root", "auth enable"] {
        set.etcdctl(0, words);
    }
    let role =
        include_str!("../../docs/statefulsets.md").split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let reader = user_with(&set, "reader", role.split("  # To change").next().unwrap());
    let user = user_with(&set, "user", role);
    set.succeed(&format!("status {reader}")).assert_says("3 voters");
    set.succeed(&format!("doctor {reader}"));
    set.succeed(&format!("snapshot save saved.db {reader}"));
    set.quorate(&format!("scale 5 --yes {reader}")).assert_code(REFUSED).assert_says("update statefulsets");
    set.succeed(&format!("defrag --yes {user}"));
    set.etcdctl(0, "put kept/2 x");

    // The first pod is never ready without the others, and the controller starts no other until it is.
    let probe =
        r#"{"name": "etcd", "readinessProbe": {"httpGet": {"path": "/readyz", "port": 2381}, "periodSeconds": 2}}"#;
    set.while_down(3, || {
        patch(&set, &format!(r#"{{"spec": {{"template": {{"spec": {{"containers": [{probe}]}}}}}}}}"#))
    });
    assert!(!set.succeed(&format!("recover-cluster --yes {user}")).says("rebuild the cluster"));
    set.assert_whole(3, &["kept/1", "kept/2"]);

    set.succeed(&format!("snapshot restore saved.db --yes {user}"));
    set.assert_whole(3, KEYS);

    set.while_down(3, || [0, 1].into_iter().for_each(|ordinal| set.empty_volume(ordinal)));
    set.succeed(&format!("recover-cluster --yes {user}")).assert_says("rebuild the cluster from etcd-2");
    set.assert_whole(3, KEYS);
}

/// Empties etcd-0's volume. The new pod learns from etcd-1 that it has already been bootstrapped, and exits. If that
/// answer comes too late, it founds a cluster and keeps running, so it is emptied again.
fn crash_loop_first_pod(set: &StatefulSet) {
    let mut emptied: Option<Instant> = None;
    wait_until("etcd-0 has exited", || {
        if emptied.is_none_or(|emptied| emptied.elapsed() > Duration::from_secs(25)) {
            set.empty_volume(0);
            set.kubectl("delete pod etcd-0");
            emptied = Some(Instant::now());
        }
        set.kubectl("get pod etcd-0 --ignore-not-found --output json").contains("exitCode")
    });
}

/// Each lane has a StatefulSet of its own, which it breaks again for each step.
fn a_killed_rebuild(stride: usize) {
    let Some(kubernetes) = Kubernetes::raise() else { return };
    let (next, kills) = (AtomicUsize::new(stride), AtomicUsize::new(0));
    in_parallel(&["first", "second", "third"], |namespace| {
        let set = with_a_key(&kubernetes, namespace, Chart::Plain, 2);
        let spec = set.get("statefulset etcd")["spec"].take();
        loop {
            crash_loop_first_pod(&set);
            let step = next.fetch_add(stride, Ordering::Relaxed);
            let was_killed = crate::killed::kill_and_finish(&set, "recover-cluster --from etcd-1 --yes", step, || ());
            set.assert_whole(2, KEYS);
            assert_eq!(set.get("statefulset etcd")["spec"], spec);
            if !was_killed {
                return;
            }
            kills.fetch_add(1, Ordering::Relaxed);
        }
    });
    assert!(kills.into_inner() >= 2, "the steps were not announced");
}

#[test]
fn a_rebuild_killed_at_some_steps() {
    a_killed_rebuild(7);
}

#[test]
#[ignore = "takes a quarter of an hour"]
fn a_rebuild_killed_at_every_step() {
    a_killed_rebuild(1);
}
