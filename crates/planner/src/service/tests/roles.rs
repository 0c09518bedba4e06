//! The guard and the gateway.

use super::*;
use crate::member::Url;
use crate::service::Templates;

fn exec_start(edits: &[FileEdit]) -> &str {
    edits.last().unwrap().after.as_ref().unwrap().lines().last().unwrap()
}

#[test]
fn the_guard_follows_the_data_and_comes_off_again() {
    let mut service = Service::sample(V3_5, &[("data-dir", "/d")]);
    let on = service.guard().unwrap();
    assert!(on[0].path.ends_with("/quorate-guard.sh") && service.guarded);
    let check = "ExecStartPre=+/bin/sh /etc/systemd/system/etcd.service.d/quorate-guard.sh check /d/member/wal \
                 /run/quorate/etcd.ticket\n";
    assert!(on[1].after.as_ref().unwrap().contains(check), "{on:?}");
    assert_eq!(service.guard().unwrap(), []);
    assert_eq!(service.clone().unguard().unwrap(), [on[1].reversed(), on[0].reversed()]);
    assert!(changed_lines(&configure(&mut service, &["wal-dir=/w x"]).unwrap()).contains(" check \"/w x\" "));
}

#[test]
fn old_systemd_gets_no_prefix_that_it_does_not_know() {
    let edits = Sample::centos(V3_3, "").service().guard().unwrap();
    assert!(changed_lines(&edits).contains("+ExecStartPre=/bin/sh "));
}

#[test]
fn a_guard_that_systemd_has_not_read_is_not_in_place() {
    let written = Sample::debian(V3_5, "").service().guard().unwrap();
    let sample =
        written.iter().fold(Sample::debian(V3_5, ""), |host, edit| host.file(&edit.path, edit.after.as_ref().unwrap()));
    let mut service = sample.service();
    assert!(!service.guarded);
    assert!(FileEdit::script(&service.guard().unwrap()).ends_with("systemctl daemon-reload\n"));
}

#[test]
fn the_operator_can_replace_the_guard() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(directory.path().join("templates/quorate")).unwrap();
    std::fs::write(directory.path().join("templates/quorate/guard.sh"), "\u{feff}exit 0\r\n").unwrap();
    let mut sample = Sample::debian(V3_5, "");
    sample.overrides.templates = Templates::load(directory.path()).unwrap();
    assert_eq!(sample.service().guard().unwrap()[0].after.as_deref(), Some("exit 0\n"));
}

#[test]
fn without_systemd_the_guard_is_a_list_of_one() {
    let settings =
        "ETCD_NAME=a\nETCD_INITIAL_ADVERTISE_PEER_URLS=http://a:1\nETCD_INITIAL_CLUSTER=a=http://a:1,b=http://b:1\n";
    let mut sample = Sample::bare(V3_5).file("/e", settings);
    sample.overrides.start_command = Some("set -a; . /e; nohup etcd &".to_owned());
    sample.overrides.stop_command = Some("stop-etcd".to_owned());
    let mut service = sample.service();
    assert_eq!(
        changed_lines(&service.guard().unwrap()),
        "e\n-ETCD_INITIAL_CLUSTER=a=http://a:1,b=http://b:1\n+ETCD_INITIAL_CLUSTER=a=http://a:1\n\
         +ETCD_INITIAL_CLUSTER_STATE=existing\n"
    );
    assert!(service.guarded);
    configure(&mut service, &["initial-cluster=a=http://a:1,c=http://c:1"]).unwrap();
    assert!(!service.guarded);
}

#[test]
fn a_gateway_listens_where_the_member_did() {
    let members = Url::list("https://b:2379,https://a:2379").unwrap();
    let mut service = Sample::debian(V3_5, "ETCD_LISTEN_CLIENT_URLS=https://0.0.0.0:2379").running("etcd").service();
    let edits = service.become_gateway(&members).unwrap();
    assert_eq!(
        exec_start(&edits),
        "ExecStart=/usr/bin/etcd gateway start --listen-addr=0.0.0.0:2379 --endpoints=a:2379,b:2379 --retry-delay=5s"
    );
    assert_eq!(service.gateway_endpoints(), ["a:2379", "b:2379"]);
    assert!(service.is_gateway() && !service.runs_in_its_role());
    assert_eq!(service.become_gateway(&members).unwrap(), []);
    assert_eq!(service.become_member().unwrap(), [edits[0].reversed()]);
    assert!(!service.is_gateway() && service.runs_in_its_role());

    configure(&mut service, &["listen-client-urls=http://10.0.0.1:2379,http://[::1]:4001"]).unwrap();
    assert!(exec_start(&service.become_gateway(&members).unwrap()).contains("/usr/bin/etcd 10.0.0.1:2379,[::1]:4001 "));
    configure(&mut service, &["listen-client-http-urls=http://10.0.0.1:2381"]).unwrap();
    assert!(service.become_gateway(&members).unwrap_err().message.contains("separate ports"));
}

#[test]
fn a_sites_own_gateway_is_recognised_and_left_alone() {
    let unit = "ExecStart=/usr/bin/etcd gateway start --endpoints=http://a:2379";
    let mut service = Sample::bare(V3_5).unit(SITE_UNIT, unit).service();
    assert_eq!((service.is_gateway(), service.gateway_endpoints()), (true, vec!["a:2379".to_owned()]));
    assert_eq!(service.guard().unwrap(), []);
    assert!(service.become_member().unwrap_err().message.starts_with(&format!("{SITE_UNIT}:2: ")));
}
