//! The probe and the scripts, against real systemd and etcd.

use ::lab::{Cluster, Host, Layout, wait_until};
use quorate_base::error::Error;

use super::*;
use crate::member::Url;
use crate::service::{RunState, Supervisor};

fn run(host: &Host, script: &str) -> Result<String> {
    let output = host.command("sh").args(["-c", script]).output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(Error::failed(text(&output.stderr))) }
}

fn probe(host: &Host, overrides: &Overrides) -> Option<Service> {
    try_probe(host, overrides).unwrap()
}

fn try_probe(host: &Host, overrides: &Overrides) -> Result<Option<Service>> {
    let found = crate::service::probe(|script| std::future::ready(run(host, &script)), overrides);
    futures::FutureExt::now_or_never(found).unwrap().map(|found| found.service)
}

fn probed(host: &Host) -> Service {
    probe(host, &Overrides::default()).unwrap()
}

fn apply(host: &Host, edits: Result<Vec<FileEdit>>) {
    run(host, &FileEdit::script(&edits.unwrap())).unwrap();
}

fn state(host: &Host, service: &Service) -> RunState {
    RunState::parse(&run(host, &service.state_script()).unwrap())
}

fn start(host: &Host, service: &Service, ticket: bool) {
    run(host, &service.start_script(ticket)).unwrap();
    wait_until("etcd is ready", || matches!(state(host, service), RunState::Running { .. }));
}

fn stop(host: &Host, service: &Service) {
    run(host, &service.stop_script()).unwrap();
    assert_eq!(state(host, service), RunState::Stopped);
}

/// Checked against real systemd and a real shell: the process must get exactly the values that were configured.
#[test]
fn edits_mean_to_the_host_what_they_mean_here() {
    const AWKWARD: &str = r#"50% $HOME ${x} `y` \n "it's" é; #"#;
    let lab = ::lab::require!("3.3");
    let host = &lab.boot_etcd("3.3", &["node1"])[0];
    assert!(probe(host, &Overrides::default()).is_none());
    let script = "#!/bin/sh\nexport ETCD_INITIAL_CLUSTER_TOKEN=old\nexec nice etcd --max-wals 3 \"$@\"\n";
    let layouts = [
        (VENDOR_UNIT, CENTOS_SERVICE, "# site\r\nETCD_NAME=\"default\"\r\nETCD_MAX_WALS=3"),
        (VENDOR_UNIT, "ExecStart=/usr/bin/etcd \\\n  --max-wals 3 \\\n  --initial-cluster-token=%H", ""),
        (SITE_UNIT, "Environment=ETCD_MAX_WALS=3 'ETCD_INITIAL_CLUSTER_TOKEN=a b'\nExecStart=/usr/bin/etcd", ""),
        (SITE_UNIT, "ExecStart=/etc/etcd/etcd.conf", script),
        (SITE_UNIT, "ExecStart=/usr/bin/etcd --config-file /etc/etcd/etcd.conf", "max-wals: 3\n"),
    ];
    for (index, (path, unit, file)) in layouts.into_iter().enumerate() {
        host.sh(&format!("rm -rf {SITE_UNIT} {SITE_UNIT}.d; install -d -o etcd /var/lib/etcd"));
        host.write(path, format!("[Service]\nType=notify\nUser=etcd\n{unit}\n"));
        host.write_executable(MANTL_FILE, file);
        host.sh("systemctl daemon-reload");
        let mut service = probed(host);
        assert_eq!((service.get("max-wals"), &*service.user, &*service.group), (Some("3"), "etcd", "etcd"), "{unit}");
        let data_dir = format!("/var/lib/etcd/{index}");
        let changes = [&format!("data-dir={data_dir}"), &format!("initial-cluster-token={AWKWARD}"), "max-wals"];
        apply(host, configure(&mut service, &changes));
        start(host, &service, false);
        let live = probed(host);
        let values = ["data-dir", "initial-cluster-token", "max-wals"].map(|key| live.running(key));
        assert_eq!(values, [Some(&*data_dir), Some(AWKWARD), None], "{unit}");
        assert!(host.exists(&live.wal_dir()), "{unit}");
        stop(host, &service);
    }

    host.sh("echo old >/tmp/source; touch /etc/mounted; mount --bind /tmp/source /etc/mounted");
    apply(host, Ok(vec![FileEdit::new("/etc/mounted", Some("old\n".to_owned()), Some("new\n".to_owned()))]));
    assert_eq!(host.sh("cat /tmp/source"), "new\n");
}

#[test]
fn finds_units_by_any_name_and_guards_them_in_a_sandbox() {
    let lab = ::lab::require!("3.5");
    let host = &lab.boot_etcd("3.5", &["node1"])[0];
    let find =
        |unit: Option<&str>| try_probe(host, &Overrides { unit: unit.map(str::to_owned), ..Overrides::default() });
    let supervisor = |unit: &str| Supervisor::Systemd { unit: unit.to_owned() };
    host.write("/etc/systemd/system/etcd-backup.service", "[Service]\nExecStart=/usr/bin/etcdctl snapshot save /b\n");
    host.write("/etc/etcd/main/1.env", "ETCD_DATA_DIR=/var/lib/etcd/main\n");
    host.write(
        "/usr/lib/systemd/system/etcd@.service",
        "[Service]\nType=notify\nUser=etcd\nProtectSystem=strict\nStateDirectory=etcd\nEnvironment=ETCD_NAME=%i\n\
         EnvironmentFile=-/etc/%p/%i/*.env\nExecStart=/usr/bin/etcd\n[Install]\nWantedBy=multi-user.target\n",
    );
    host.sh("systemctl -q enable etcd@main");
    let mut service = probed(host);
    assert_eq!((&service.supervisor, service.name()), (&supervisor("etcd@main.service"), "main".to_owned()));
    apply(host, service.guard());
    start(host, &service, true);
    assert!(host.exists("/var/lib/etcd/main/member/wal") && host.sh("ls /run/quorate").is_empty());

    host.sh("systemctl -q enable etcd@events");
    assert!(find(None).unwrap_err().message.starts_with("several units run etcd"));
    assert_eq!(find(Some("etcd@events")).unwrap().unwrap().state, RunState::Stopped);
    assert!(find(Some("mistyped")).unwrap_err().message.contains("no unit mistyped"));

    stop(host, &service);
    host.sh(
        "systemctl -q disable etcd@main etcd@events; rm /usr/lib/systemd/system/etcd@.service; systemctl -q mask etcd",
    );
    assert_eq!(find(None).unwrap_err().message, "etcd.service is masked");
}

#[test]
fn the_guard_admits_data_and_one_ticket() {
    let lab = ::lab::require!("3.4");
    let hosts = lab.boot_etcd("3.4", &["node1"]);
    let host = &hosts[0];
    Cluster::new(Layout::Mantl).provision(host, &hosts);
    host.write(
        "/etc/systemd/system/calico.service",
        "[Unit]\nRequires=etcd.service\n[Service]\nExecStart=/bin/sleep 1h\n",
    );
    let is_refused = |service: &Service| {
        let refusals = || run(host, &service.log_script(100_000)).unwrap().matches("quorate add node1").count();
        let before = refusals();
        run(host, &service.start_script(false)).unwrap();
        wait_until("the guard refuses", || refusals() > before);
        assert!(!state(host, service).is_up() && !host.exists(&service.wal_dir()));
        stop(host, service);
    };

    // systemd 219 runs the guard as the service's user, and only Type=notify waits for etcd to be ready.
    for (systemd, kind) in [(219, "simple"), (252, "notify")] {
        host.write(&format!("{SITE_UNIT}.d/type.conf"), format!("[Service]\nType={kind}\n"));
        let mut service = probed(host);
        std::sync::Arc::make_mut(&mut service.host).systemd = systemd;
        assert_eq!(service.picks_cluster_state(), Some(Layout::START_SCRIPT));
        apply(host, service.fix_start_script());
        apply(host, service.guard());
        assert!(probed(host).guarded && probed(host).picks_cluster_state().is_none());
        is_refused(&service);

        // The ticket outlasts a start that fails, and is used by systemd's own retry.
        host.sh("chown root /var/lib/etcd");
        run(host, &service.start_script(true)).unwrap();
        wait_until("etcd fails", || state(host, &service) == RunState::Restarting);
        host.sh("chown etcd /var/lib/etcd");
        wait_until("etcd is ready", || matches!(state(host, &service), RunState::Running { .. }));
        assert_eq!(host.sh("cat /run/quorate/etcd.ticket 2>/dev/null || :"), "");

        host.write_executable(Layout::START_SCRIPT, Layout::GUESSING_SCRIPT);
        run(host, &service.start_units_script(&["calico.service".to_owned()])).unwrap();
        wait_until("calico depends on etcd", || probed(host).dependents == ["calico.service"]);
        stop(host, &service);
        start(host, &service, false);
        stop(host, &service);
        host.sh("rm -r /var/lib/etcd/member");
        is_refused(&service);
    }

    let mut service = probed(host);
    apply(host, service.unguard());
    run(host, &service.disable_script()).unwrap();
    assert!(!probed(host).guarded && !probed(host).enabled);
    run(host, &service.enable_script()).unwrap();
    assert!(probed(host).enabled);

    apply(host, configure(&mut service, &["initial-cluster=node1=http://node1:2380,absent=http://127.0.0.1:1"]));
    run(host, &service.start_script(false)).unwrap();
    assert!(matches!(probed(host).state, RunState::Starting { .. }));
    stop(host, &service);
}

#[test]
fn every_release_serves_as_a_gateway_on_each_address() {
    let lab = ::lab::require!("3.1", "3.2", "3.3", "3.4", "3.5");
    let cluster = Cluster::new(Layout::Debian);
    let member = lab.boot_etcd("3.3", &["member"]);
    cluster.found(&member);
    cluster.client(&member[0]).put_v2("key", "value").unwrap();
    let endpoints = Url::list(&cluster.client_url(&member[0])).unwrap();
    let hosts = lab.boot_etcd("3.3", &["gateway"]);
    let host = &hosts[0];
    cluster.provision(host, &hosts);
    for release in ["3.1", "3.2", "3.3", "3.4", "3.5"] {
        host.copy_in(&::lab::assets::etcd(release).unwrap().join("etcd"), "/usr/bin/etcd");
        let mut service = probed(host);
        assert!(service.version.to_string().starts_with(release));
        apply(host, service.guard());
        apply(host, service.become_gateway(&endpoints));
        start(host, &service, false);
        wait_until("v2 is served", || cluster.client(host).get_v2("key").is_ok_and(|value| value == "value"));
        wait_until("v3 is served", || run(host, "ETCDCTL_API=3 etcdctl --endpoints 127.0.0.1:2379 put a b").is_ok());
        let live = probed(host);
        assert!(live.is_gateway() && live.runs_in_its_role() && live.guarded, "{release}");
        stop(host, &service);
    }
    let mut service = probed(host);
    apply(host, service.become_member());
    start(host, &service, true);
    assert!(host.exists(&service.wal_dir()));
}

#[test]
fn commands_control_only_this_hosts_process() {
    let lab = ::lab::Lab::any();
    let hosts = lab.boot_etcd("3.4", &["node1"]);
    let host = &hosts[0];
    let cluster = Cluster::new(Layout::Commands);
    cluster.provision(host, &hosts);
    let control = |verb| Some(format!("{} {verb}", host.locate("/usr/local/bin/etcd-control")));
    let overrides = Overrides {
        start_command: control("start"),
        stop_command: control("stop"),
        env_file: Some(host.locate(Layout::Commands.settings_file())),
        binary: Some(host.locate("/usr/bin/etcd")),
        run_dir: host.locate("/run/quorate"),
        ..Overrides::default()
    };
    let mut service = probe(host, &overrides).unwrap();
    assert!(matches!(service.supervisor, Supervisor::Commands { .. }) && service.state == RunState::Stopped);
    assert_eq!(service.user, host.sh(&format!("stat -c %U {}", service.data_dir())).trim());
    start(host, &service, true);
    cluster.wait_until_serving(&hosts);
    assert_eq!(probe(host, &overrides).unwrap().state, RunState::Running { pid: cluster.pid(host) });
    if host.kind() == ::lab::Kind::Namespaces {
        let unconfigured = probed(host);
        assert_eq!((unconfigured.supervisor, unconfigured.version), (Supervisor::Unmanaged, service.version));
    }
    apply(host, service.guard());
    assert!(probe(host, &overrides).unwrap().guarded);
    stop(host, &service);

    let failing = Overrides { start_command: Some("echo no such service; exit 3".to_owned()), ..overrides };
    let error = run(host, &probe(host, &failing).unwrap().start_script(false)).unwrap_err();
    assert!(error.message.contains("status 3") && error.message.contains("no such service"), "{error}");
}
