//! Tests which file each change of a setting is written to.

use super::*;

#[track_caller]
fn assert_edits(sample: &Sample, changes: &[&str], expected: &str) {
    let mut service = sample.service();
    assert_eq!(changed_lines(&configure(&mut service, changes).unwrap()), expected);
    assert_eq!(configure(&mut service, changes).unwrap(), []);
}

fn site_unit(service: &str) -> Sample {
    Sample::bare(V3_5).unit(SITE_UNIT, service)
}

#[test]
fn an_environment_file_keeps_its_quotes_comments_and_line_endings() {
    let before =
        "\u{feff}# caf\u{10FEE9}\r\nETCD_INITIAL_CLUSTER=\"old\"\r\nETCD_DEBUG=1\r\nETCD_NAME='a'\r\nETCD_DEBUG=2";
    let mut service = Sample::debian(V3_5, before).service();
    let edits = configure(&mut service, &["initial-cluster=new", "initial-cluster-state=existing", "name=b", "debug"]);
    let after = "\u{feff}# caf\u{10FEE9}\r\nETCD_INITIAL_CLUSTER=\"new\"\r\nETCD_INITIAL_CLUSTER_STATE=\"existing\"\r\nETCD_NAME='b'\r\n";
    assert_eq!(edits.unwrap(), [FileEdit::new(DEBIAN_FILE, Some(before.to_owned()), Some(after.to_owned()))]);
}

#[test]
fn debians_unit_is_left_alone() {
    let unit = "Environment=ETCD_NAME=%H\nEnvironmentFile=-/etc/default/%p\nExecStart=/usr/bin/etcd $DAEMON_ARGS";
    let sample = Sample::bare(V3_5).unit(VENDOR_UNIT, unit);
    assert_edits(&sample, &["name=b", "cors=*"], "etcd\n+ETCD_NAME=b\n+ETCD_CORS=\"*\"\n");
    assert_edits(&sample, &["name"], "50-quorate.conf\n+[Service]\n+Environment=\"ETCD_NAME=\"\n");
}

#[test]
fn flags_in_a_variable_stay_there() {
    assert_edits(
        &Sample::debian(V3_5, "DAEMON_ARGS=\"--debug --name a --initial-cluster=old\"\n"),
        &["name=b", "debug", "initial-cluster-state=existing"],
        "etcd\n-DAEMON_ARGS=\"--debug --name a --initial-cluster=old\"\n\
         +DAEMON_ARGS=\"--name b --initial-cluster=old --initial-cluster-state=existing\"\n",
    );
}

#[test]
fn flags_on_exec_start_keep_a_line_each() {
    let service = "ExecStart=/usr/bin/etcd \\\n  --name %H \\\n  --initial-cluster=old \\\n  --debug";
    assert_edits(
        &site_unit(service),
        &["name=b", "initial-cluster-state=existing", "debug"],
        "etcd.service\n-  --name %H \\\n+  --name b \\\n-  --debug\n+  --initial-cluster-state=existing\n",
    );
    assert_edits(
        &Sample::bare(V3_5).unit(VENDOR_UNIT, service),
        &["initial-cluster-state=existing", "debug"],
        "50-quorate.conf\n+[Service]\n+ExecStart=\n+ExecStart=/usr/bin/etcd \\\n+  --name %H \\\n\
         +  --initial-cluster=old \\\n+  --initial-cluster-state=existing\n",
    );
}

#[test]
fn environment_directives_are_edited_in_place() {
    assert_edits(
        &site_unit(
            "Environment=\"ETCD_INITIAL_CLUSTER=old\"\nEnvironment=ETCD_DEBUG=1 TZ=UTC\nExecStart=/usr/bin/etcd",
        ),
        &["initial-cluster-state=50% $x", "debug"],
        "etcd.service\n-Environment=ETCD_DEBUG=1 TZ=UTC\n\
         +Environment=\"ETCD_INITIAL_CLUSTER_STATE=50%% $x\"\n+Environment=TZ=UTC\n",
    );
}

#[test]
fn a_variable_that_other_settings_share_is_left_alone() {
    let unit = "EnvironmentFile=/e\nExecStart=/usr/bin/etcd --name ${HOST} --cors=${HOST} --initial-cluster ${PEERS}";
    assert_edits(
        &site_unit(unit).file("/e", "HOST=a\nPEERS=old\n"),
        &["name=b", "initial-cluster=new"],
        "e\n-PEERS=old\n+PEERS=new\netcd.service\n\
         -ExecStart=/usr/bin/etcd --name ${HOST} --cors=${HOST} --initial-cluster ${PEERS}\n\
         +ExecStart=/usr/bin/etcd --name b --cors=${HOST} --initial-cluster ${PEERS}\n",
    );
}

#[test]
fn centos_is_configured_through_its_variables() {
    assert_edits(
        &Sample::centos(V3_3, "ETCD_NAME=\"a\"\n"),
        &["name=b", "data-dir=/d", "initial-cluster=new"],
        "etcd.conf\n-ETCD_NAME=\"a\"\n+ETCD_NAME=\"b\"\n+ETCD_DATA_DIR=/d\n+ETCD_INITIAL_CLUSTER=new\n",
    );
}

#[test]
fn a_start_script_is_edited_where_it_holds_the_setting() {
    let script = "#!/bin/sh\nETCD_NAME=a\nexport ETCD_NAME\nexport ETCD_INITIAL_CLUSTER='old'\nexec etcd\n";
    assert_edits(
        &Sample::mantl(V3_5, "ETCD_NAME=hidden\n", script),
        &["name=b", "initial-cluster-state=existing"],
        "etcd-service-start.sh\n-ETCD_NAME=a\n+ETCD_NAME=b\n+export ETCD_INITIAL_CLUSTER_STATE='existing'\n",
    );
}

#[test]
fn a_flag_is_never_joined_by_a_variable() {
    let mut service = Sample::debian(V3_5, "ETCD_NAME_X=1\nDAEMON_ARGS=--name=a").service();
    configure(&mut service, &["name=b"]).unwrap();
    assert_eq!((service.get("name"), service.conflicts()), (Some("b"), vec![]));
}

#[test]
fn yaml_is_edited_in_its_file() {
    assert_edits(
        &site_unit("ExecStart=/usr/bin/etcd --config-file /c.yml").file("/c.yml", "name: a\ndebug: true\n"),
        &["name=b", "debug", "peer-key-file=/k"],
        "c.yml\n-name: a\n-debug: true\n+name: b\n+peer-transport-security:\n+  key-file: /k\n",
    );
}

#[test]
fn a_refusal_names_the_line_and_changes_nothing() {
    let script = "#!/bin/sh\nexport ETCD_INITIAL_CLUSTER=$(ask-the-cloud)\nexec etcd";
    let mut service = Sample::mantl(V3_5, "ETCD_NAME=a", script).service();
    let error = configure(&mut service, &["name=b", "initial-cluster=new"]).unwrap_err();
    assert!(error.message.starts_with(&format!("{MANTL_SCRIPT}:2: this works out initial-cluster")), "{error}");
    assert_eq!(service.name(), "a");
    assert!(configure(&mut service, &["name=b\nETCD_DEBUG=1"]).is_err());
}

#[test]
fn an_upgrade_translates_settings() {
    let upgrade = |sample: Sample, minor| sample.service().prepare_upgrade(Version::new(3, minor, 0));
    assert_eq!(
        changed_lines(&upgrade(Sample::debian(V3_3, "ETCD_PEER_CA_FILE=/ca\nETCD_DEBUG=true\n"), 5).unwrap()),
        "etcd\n-ETCD_PEER_CA_FILE=/ca\n-ETCD_DEBUG=true\n+ETCD_PEER_TRUSTED_CA_FILE=/ca\n\
         +ETCD_PEER_CLIENT_CERT_AUTH=true\n+ETCD_ENABLE_V2=true\n+ETCD_LOG_LEVEL=debug\n"
    );
    let tuned = "ETCD_PROXY=off\nETCD_EXPERIMENTAL_MEMORY_MLOCK=true\n";
    assert_eq!(
        changed_lines(&upgrade(Sample::debian(V3_5, tuned), 7).unwrap()),
        "etcd\n-ETCD_PROXY=off\n-ETCD_EXPERIMENTAL_MEMORY_MLOCK=true\n+ETCD_MEMORY_MLOCK=true\n"
    );
    let numeric =
        Sample::debian(Version::new(3, 2, 0), "ETCD_CONFIG_FILE=/c").file("/c", "auto-compaction-retention: 8\n");
    assert_eq!(upgrade(numeric, 3).unwrap()[0].after.as_deref(), Some("auto-compaction-retention: \"8\"\n"));
    for (from, settings, to) in [
        (Version::new(3, 1, 0), "ETCD_LISTEN_PEER_URLS=http://node1:2380", 2),
        (V3_3, "ETCD_CA_FILE=/a\nETCD_TRUSTED_CA_FILE=/b", 4),
        (V3_5, "ETCD_ENABLE_V2=true", 6),
        (V3_5, "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK=true", 7),
    ] {
        let error = upgrade(Sample::debian(from, settings), to).unwrap_err();
        assert!(error.message.starts_with("/etc/default/etcd:1: ") && error.hint.is_some(), "{error}");
    }
}

#[test]
fn an_upgrade_of_centos_drops_the_repeated_flags() {
    let mut service = Sample::centos(V3_3, "ETCD_NAME=a\nETCD_DATA_DIR=/d\nETCD_ENABLE_V2=false\n").service();
    assert_eq!(
        changed_lines(&service.prepare_upgrade(V3_5).unwrap()),
        "50-quorate.conf\n+[Service]\n+ExecStart=\n+ExecStart=/bin/bash -c \"GOMAXPROCS=$(nproc) /usr/bin/etcd\"\n"
    );
    assert_eq!((service.data_dir().as_str(), service.conflicts()), ("/d", vec![]));
}
