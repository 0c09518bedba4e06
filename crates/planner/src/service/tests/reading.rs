//! What is read from each layout.

use super::*;
use crate::service::{Format, RunState, Supervisor};

fn flags(service: &Service) -> String {
    service.render(Format::Flags).replace(" \\\n", " ").trim_end().to_owned()
}

#[test]
fn systemds_precedence_comes_before_etcds() {
    let unit = "Environment=ETCD_NAME=%H ETCD_CORS=lost\nEnvironmentFile=/lost\nExecStart=/usr/bin/etcd --debug";
    let service = Sample::bare(V3_3)
        .unit(VENDOR_UNIT, unit)
        .drop_in("/etc/systemd/system/etcd.service.d/b.conf", "ExecStart=\nExecStart=-@/usr/bin/etcd x -name flag $OPTS")
        .drop_in("/usr/lib/systemd/system/etcd.service.d/b.conf", "Environment=ETCD_CORS=hidden")
        .drop_in(
            "/run/systemd/system/etcd.service.d/a.conf",
            "Environment=\nEnvironment=ETCD_METRICS=unit ETCD_DATA_DIR=/d/%H\nEnvironmentFile=\nEnvironmentFile=/e/*.env",
        )
        .file("/lost", "ETCD_PROXY=on")
        .file("/e/1.env", "ETCD_METRICS=first\nETCD_NAME=variable\nOPTS=--enable-v2 --max-wals '3'\nETCD_OPTS=x")
        .file("/e/2.env", "ETCD_METRICS=second\nETCD_WAL_DIR=\nETCDCTL_CERT=/admin.pem")
        .service();
    assert_eq!(flags(&service), "--data-dir=/d/node1 --enable-v2=true --max-wals=3 --metrics=second --name=flag");
    assert_eq!(service.conflicts(), ["name"]);
    assert_eq!(service.ctl("ETCDCTL_CERT"), Some("/admin.pem"));
    assert_eq!(service.wal_dir(), "/d/node1/member/wal");
}

#[test]
fn a_configuration_file_hides_flags_and_variables() {
    let service = Sample::debian(V3_5, "ETCD_NAME=a\nETCD_CONFIG_FILE=/c.yml\nDAEMON_ARGS=--name=b --debug")
        .file("/c.yml", "name: c\npeer-transport-security:\n  cert-file: /p.pem\n")
        .service();
    assert_eq!(flags(&service), "--name=c --peer-cert-file=/p.pem");
    assert_eq!(service.data_dir(), "/c.etcd");
    assert!(service.conflicts().is_empty());
}

#[test]
fn centos_repeats_its_variables_which_only_newer_versions_refuse() {
    let old = Sample::centos(V3_3, "ETCD_NAME=a\n").service();
    assert_eq!((old.data_dir().as_str(), old.conflicts()), ("/var/lib/etcd/a.etcd", vec![]));
    assert_eq!(Sample::centos(V3_5, "ETCD_NAME=a\n").service().conflicts(), ["name"]);
}

#[test]
fn follows_wrappers_and_scripts() {
    for script in [
        "exec nice -n 5 env ETCD_NAME=a /usr/bin/etcd --data-dir /d",
        "ETCD_NAME=a etcd --data-dir=/d >>/log 2>&1 &",
        "set -a\n[ -f /settings ] && . /settings\nset +a\nETCD_CORS=unexported\nexec etcd",
        "if [ -r /settings ]; then\n  . /settings\nfi\nexport ETCD_NAME ETCD_DATA_DIR\netcd --version\nexec etcd",
        ": \"${NAME:=a}\"\nOPTS=\"--name $NAME\"\nOPTS=\"$OPTS --data-dir=${DIR:-/d}\"\nexec etcd $OPTS \"$@\"",
        "case $1 in\nstart) export ETCD_NAME=a; etcd -data-dir /d ;;\nstop) kill $(pidof etcd) ;;\nesac",
        "command -v etcd >/dev/null || exit\nexport ETCD_DEBUG=1\nsudo -u etcd ETCD_NAME=a etcd --data-dir /d",
        "su -s /bin/sh etcd -c 'etcd --name a --data-dir /d'",
        "start-stop-daemon --start --name etcd --exec /usr/bin/etcd -b -- --name a --data-dir /d",
    ] {
        let service = Sample::mantl(V3_5, "", script).file("/settings", "ETCD_NAME=a\nETCD_DATA_DIR=/d").service();
        assert_eq!(flags(&service), "--data-dir=/d --name=a", "{script}");
        assert_eq!((service.binary.as_str(), service.picks_cluster_state()), ("/usr/bin/etcd", None), "{script}");
    }
}

#[test]
fn a_data_directory_that_cannot_be_known_is_never_guessed() {
    for script in [
        "\nexec etcd --data-dir=$(pick-disk)",
        "\n[ -d /ssd ] && export ETCD_DATA_DIR=/ssd\nexec etcd",
        "\nexec etcd $(cat /flags)",
        "\neval \"$(settings)\"\nexec etcd",
    ] {
        let error = Sample::mantl(V3_5, "", script).detect().unwrap_err();
        assert!(error.message.starts_with(&format!("{MANTL_SCRIPT}:2: etcd's data directory")), "{script}: {error}");
        let live = Sample::mantl(V3_5, "", script).running("etcd --data-dir /live").service();
        assert_eq!(live.data_dir(), "/live");
    }
    let error = Sample::bare(V3_5).unit(SITE_UNIT, "ExecStart=/opt/supervisor").detect().unwrap_err();
    assert!(error.message.starts_with(&format!("{SITE_UNIT}:2: cannot tell how")), "{error}");
}

#[test]
fn an_inventory_that_contradicts_the_host_is_an_error() {
    let mut sample = Sample::debian(V3_5, "ETCD_DATA_DIR=/var/lib/etcd/default/");
    sample.overrides.data_dir = Some("/var/lib/etcd/default".to_owned());
    assert_eq!(sample.service().data_dir(), "/var/lib/etcd/default");
    sample.overrides.data_dir = Some("/var/lib/etcd".to_owned());
    assert!(sample.detect().unwrap_err().message.starts_with("/etc/default/etcd:1: etcd keeps its data in"));
}

#[test]
fn the_process_may_differ_from_its_files() {
    let settings = "ETCD_NAME=new\nETCD_CERT_FILE=/c\nETCD_INITIAL_CLUSTER=list";
    let mut service = Sample::debian(V3_5, settings).running("ETCD_NAME=old etcd").service();
    assert_eq!(service.state, RunState::Running { pid: 7 });
    assert_eq!(
        ["name", "cert-file", "initial-cluster"].map(|key| service.running(key)),
        [Some("old"), None, Some("list")]
    );
    service.state = RunState::Stopped;
    assert_eq!(service.running("name"), Some("new"));
}

#[test]
fn chooses_among_units() {
    let unit = |sample: Sample, name, command| {
        sample.unit(&format!("/etc/systemd/system/{name}.service"), &format!("ExecStart={command}"))
    };
    assert!(Sample::bare(V3_5).detect().unwrap().is_none());
    let backup = unit(Sample::bare(V3_5), "etcd-backup", "/usr/bin/etcdctl snapshot save /b");
    assert!(backup.detect().unwrap().is_none());
    let one = unit(backup, "etcd-main", "/usr/bin/etcd");
    assert_eq!(one.service().supervisor, Supervisor::Systemd { unit: "etcd-main.service".to_owned() });
    let error = unit(one, "etcd-events", "/usr/bin/etcd").detect().unwrap_err();
    assert_eq!(error.message, "several units run etcd: etcd-main.service, etcd-events.service");
    assert!(error.hint.unwrap().contains("--unit"));
}

#[test]
fn a_container_that_nothing_describes_is_read_and_never_changed() {
    let sample = Sample::bare(V3_3).process(9, "etcd --name a --data-dir /d", "0::/system.slice/docker-1f.scope");
    let mut service = sample.service();
    assert_eq!((service.name().as_str(), service.data_dir().as_str(), service.version), ("a", "/d", V3_5));
    assert!(matches!(service.supervisor, Supervisor::Container { .. }));
    assert!(configure(&mut service, &["name=b"]).is_err());
    assert!(service.start_script(true).contains("exit 1"));
}

#[test]
fn an_etcd_started_by_hand_beside_its_unit_is_unmanaged() {
    let beside = |command| Sample::debian(V3_5, "ETCD_DATA_DIR=/d").process(9, command, "0::/user.slice").service();
    let by_hand = beside("etcd --data-dir=/d/");
    assert_eq!((by_hand.supervisor, by_hand.state), (Supervisor::Unmanaged, RunState::Running { pid: 9 }));
    assert_eq!(beside("etcd --data-dir=/other").state, RunState::Stopped);
}

#[test]
fn without_systemd_the_process_is_known_by_its_data_directory() {
    let mut sample = Sample::bare(V3_5)
        .file("/b.env", "export ETCD_DATA_DIR=/b")
        .process(8, "ETCD_DATA_DIR=/a etcd", "")
        .process(9, "ETCD_DATA_DIR=/b etcd", "");
    (sample.overrides.start_command, sample.overrides.stop_command) =
        (Some("sv up b".into()), Some("sv down b".into()));
    assert!(sample.detect().unwrap_err().message.contains("several etcd processes"));
    sample.overrides.env_file = Some("/b.env".to_owned());
    assert_eq!(sample.service().state, RunState::Running { pid: 9 });
}

#[test]
fn renders_each_format_without_secrets() {
    let service = Sample::debian(V3_5, "ETCD_NAME=a\nETCD_CORS=50% $x\nETCD_DISCOVERY_PASSWORD=hunter2").service();
    assert_eq!(service.render(Format::Env), "ETCD_CORS=\"50% \\$x\"\nETCD_DISCOVERY_PASSWORD=********\nETCD_NAME=a\n");
    assert_eq!(flags(&service), "--cors='50% $x' --discovery-password=******** --name=a");
    assert!(service.render(Format::DropIn).starts_with("[Service]\nEnvironment=\"ETCD_CORS=50%% $x\"\n"));
}

#[test]
fn states_are_read_as_systemd_prints_them() {
    for (state, pid, expected) in [
        ("active", 5, RunState::Running { pid: 5 }),
        ("deactivating", 5, RunState::Running { pid: 5 }),
        ("activating", 5, RunState::Starting { pid: 5 }),
        ("activating", 0, RunState::Restarting),
        ("failed", 0, RunState::Stopped),
    ] {
        assert_eq!(RunState::parse(&format!("MainPID={pid}\nActiveState={state}\n")), expected);
    }
}
