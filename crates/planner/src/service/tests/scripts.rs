//! Tests start scripts that pick the cluster state from the data directory, and how they are fixed.

use super::*;

const SETTINGS: &str = "ETCD_DATA_DIR=/d\nETCD_INITIAL_CLUSTER=list\n";

#[test]
fn mantls_script_is_mended_and_keeps_its_other_lines() {
    let mut service = Sample::mantl(V3_3, SETTINGS, STATE_PICKING_SCRIPT).service();
    assert_eq!((service.picks_cluster_state(), service.get("initial-cluster")), (Some(MANTL_SCRIPT), Some("list")));
    let refusal = configure(&mut service, &["initial-cluster-state=existing"]).unwrap_err();
    assert!(refusal.hint.unwrap().contains("fix-start-script"));

    let fixed = service.fix_start_script().unwrap().remove(0).after.unwrap();
    assert_eq!(
        fixed.lines().map(|line| line.split(" # ").next().unwrap().trim()).collect::<Vec<_>>().join("|"),
        "#!/bin/sh|export GOMAXPROCS=$(nproc)|if [ ! -d /var/lib/etcd/member ]; then|:|else|:|:|:|fi|\
         export ETCD_INITIAL_CLUSTER_STATE|exec /usr/bin/etcd \"$@\""
    );
    assert_eq!((service.picks_cluster_state().is_none(), service.fix_start_script().unwrap()), (true, vec![]));
    let edits = configure(&mut service, &["initial-cluster-state=existing"]).unwrap();
    assert_eq!(changed_lines(&edits), "etcd.conf\n+ETCD_INITIAL_CLUSTER_STATE=existing\n");
}

#[test]
fn other_ways_of_guessing_are_mended() {
    for (script, fixed) in [
        (
            "export ETCD_INITIAL_CLUSTER_STATE=new TZ=UTC; [ -d m ] && ETCD_INITIAL_CLUSTER_STATE=existing; etcd",
            "export TZ=UTC; [ -d m ] && :; etcd",
        ),
        (
            "if [ -d m ]; then unset A ETCD_INITIAL_CLUSTER; S=existing; fi; ETCD_INITIAL_CLUSTER_STATE=${S:-new} etcd",
            "if [ -d m ]; then unset A; S=existing; fi; etcd",
        ),
        (
            "S=new; [ -d m ] && S=existing; etcd --initial-cluster-state $S --debug",
            "S=new; [ -d m ] && S=existing; etcd --debug",
        ),
        (
            "if [ -d m ]; then etcd --initial-cluster-state=existing; else etcd --initial-cluster-state=new; fi",
            "if [ -d m ]; then etcd; else etcd; fi",
        ),
    ] {
        let mut service = Sample::mantl(V3_5, SETTINGS, script).service();
        assert_eq!(service.fix_start_script().unwrap()[0].after.as_deref(), Some(fixed));
    }
}

#[test]
fn a_fixed_state_is_no_guess() {
    let service = Sample::mantl(V3_5, SETTINGS, "export ETCD_INITIAL_CLUSTER_STATE=new\nexec etcd").service();
    assert_eq!((service.picks_cluster_state(), service.get("initial-cluster-state")), (None, Some("new")));
}

#[test]
fn a_guess_that_cannot_be_taken_out_is_refused_with_its_line() {
    let script = "[ -d m ] && ARGS='--initial-cluster-state existing'\nexec etcd $ARGS";
    let error = Sample::mantl(V3_5, SETTINGS, script).service().fix_start_script().unwrap_err();
    assert!(error.message.starts_with(&format!("{MANTL_SCRIPT}:2: ")), "{error}");
}
