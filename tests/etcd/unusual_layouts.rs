//! Hosts that lay etcd out in unusual ways join a cluster with no configuration.

use lab::{Cluster, Host, Layout, Scene, in_parallel, names};

const UNIT: &str = "/usr/lib/systemd/system/etcd.service";
const SETTINGS: &str = "/etc/default/etcd";
const SCRIPT: &str = "/opt/site/run";
const LATIN_1_COMMENT: &[u8] = b"# caf\xe9\r\n";

/// Replaces the lines of the provisioned unit that say how etcd is run.
fn run_by(host: &Host, lines: &str) {
    let unit = host.read(UNIT);
    let is_kept = |line: &&str| !["ExecStart=", "EnvironmentFile="].iter().any(|key| line.starts_with(key));
    let rest: String = unit.split_inclusive('\n').filter(is_kept).collect();
    host.write(UNIT, rest.replace("[Service]\n", &format!("[Service]\n{lines}\n")));
    host.sh("systemctl daemon-reload");
}

/// CentOS 7's command, with a settings file that was saved on Windows and has no final newline.
fn through_bash(host: &Host) {
    let settings = host.read(SETTINGS).trim_end().replace('\n', "\r\n");
    host.write(SETTINGS, [LATIN_1_COMMENT, settings.as_bytes()].concat());
    let command =
        r#"/bin/bash -c "GOMAXPROCS=$(nproc) /usr/bin/etcd --name=\"${ETCD_NAME}\" --data-dir=\"${ETCD_DATA_DIR}\"""#;
    run_by(host, &format!("EnvironmentFile={SETTINGS}\nExecStart={command}"));
}

/// Every setting is a flag in one variable of a file that is a symbolic link.
fn flags_in_a_variable(host: &Host) {
    let flag = |line: &str| {
        let (name, value) = line.strip_prefix("ETCD_")?.split_once('=')?;
        Some(format!(" \\\n  --{} {}", name.to_lowercase().replace('_', "-"), value.trim_matches('"')))
    };
    let flags: String = host.read(SETTINGS).lines().filter_map(flag).collect();
    host.write("/opt/site/etcd.flags", format!("DAEMON_ARGS=\"{flags}\"\n"));
    host.sh(&format!("ln -sf /opt/site/etcd.flags {SETTINGS}"));
}

/// A site's own script reads the settings, and guesses the state with a flag.
fn own_script(host: &Host) {
    let script = format!(
        "#!/bin/sh\nset -a\n. {SETTINGS}\nset +a\nstate=new\n[ -d \"$ETCD_DATA_DIR/member\" ] && state=existing\n\
         ulimit -n 4096\nexec nice etcd --initial-cluster-state \"$state\" \"$@\"\n"
    );
    host.write_executable(SCRIPT, script);
    run_by(host, &format!("ExecStart={SCRIPT}"));
}

#[test]
fn unusual_hosts_join_and_keep_their_files() {
    let scene = Scene::with_spares(lab::require!("3.3"), Cluster::new(Layout::Debian), "3.3", 3, 3);
    let [bash, variable, script] = &scene.others[..] else { panic!("three spares were booted") };
    through_bash(bash);
    flags_in_a_variable(variable);
    own_script(script);
    let units = || in_parallel(&scene.others, |host| host.read(UNIT));
    let before = units();

    scene.lab.quorate(&[&["add", "--yes"], &names(&scene.others)[..]].concat()).assert_code(0);

    scene.assert_whole(&scene.hosts(), &[]);
    assert_eq!(units(), before, "a package's unit was edited");
    let settings = std::fs::read(bash.path(SETTINGS)).unwrap();
    assert!(settings.starts_with(LATIN_1_COMMENT));
    assert!(String::from_utf8_lossy(&settings).ends_with("\r\nETCD_INITIAL_CLUSTER_STATE=\"existing\""));
    assert!(variable.path(SETTINGS).is_symlink());
    assert!(variable.read("/opt/site/etcd.flags").contains("--initial-cluster-state existing"));
    assert!(script.read(SCRIPT).ends_with("ulimit -n 4096\nexec nice etcd \"$@\"\n"));
}
