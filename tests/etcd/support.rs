//! What the topics share: reading quorate's output, and doing to hosts what operators and accidents do.

use std::collections::BTreeSet;
use std::slice::from_ref;

use lab::{Finished, Host, Running, Scene, in_parallel, wait_for};

pub const DONE: i32 = 0;
pub const FAILED: i32 = 1;
pub const BAD_INPUT: i32 = 2;
pub const REFUSED: i32 = 3;
pub const UNHEALTHY: i32 = 4;

/// A scene with spares, as in `spares!(Debian, "3.5", 3 + 1)`. Returns from the test if this machine cannot raise it.
macro_rules! spares {
    ($layout:ident, $release:expr, $members:literal + $spares:literal) => {{
        let cluster = lab::Cluster::new(lab::Layout::$layout);
        lab::Scene::with_spares(lab::require!($release), cluster, $release, $members, $spares)
    }};
}

/// Mantl's three control hosts and some stray workers. Returns from the test if this machine cannot raise them.
macro_rules! strays {
    ($release:expr, $strays:expr) => {
        lab::Scene::with_strays(lab::require!($release), lab::Cluster::new(lab::Layout::Mantl), $release, $strays)
    };
}

/// As [`spares`], with etcd 3.5 in containers.
macro_rules! in_containers {
    ($layout:ident, $members:literal + $spares:literal) => {{
        if !lab::assets::has_containers() {
            return;
        }
        spares!($layout, "3.5", $members + $spares)
    }};
}

pub(crate) use {in_containers, spares, strays};

/// Tests speak in command lines, as operators do.
pub trait Operate {
    fn start(&self, line: &str) -> Running;

    fn quorate(&self, line: &str) -> Finished {
        self.start(line).wait()
    }

    #[track_caller]
    fn succeed(&self, line: &str) -> Finished {
        self.quorate(line).assert_code(DONE)
    }

    /// The codes of `doctor`'s findings.
    #[track_caller]
    fn findings(&self, exit_code: i32) -> BTreeSet<String> {
        let report = self.quorate("doctor --json").assert_code(exit_code).json();
        let findings = report["findings"].as_array().unwrap();
        findings.iter().map(|finding| finding["code"].as_str().unwrap().to_owned()).collect()
    }

    /// Asserts that `doctor` finds an error with this code.
    #[track_caller]
    fn assert_diagnosis(&self, code: &str) {
        let found = self.findings(UNHEALTHY);
        assert!(found.contains(code), "doctor should find {code}, but found {found:?}");
    }
}

impl Operate for lab::Lab {
    fn start(&self, line: &str) -> Running {
        self.start_quorate(&line.split_whitespace().collect::<Vec<_>>())
    }
}

impl Operate for Scene {
    fn start(&self, line: &str) -> Running {
        self.lab.start(line)
    }
}

/// Runs a command that must exit with `code` and leave every host that is on as it was.
#[track_caller]
pub fn without_change(scene: &Scene, line: &str, code: i32) -> Finished {
    let before = Fingerprint::of(scene);
    let finished = scene.quorate(line).assert_code(code);
    before.assert_unchanged(scene, &finished);
    finished
}

/// Every host's settings, units, data directories, quorate's notes, and running etcd process.
pub struct Fingerprint(BTreeSet<String>);

impl Fingerprint {
    pub fn of(scene: &Scene) -> Fingerprint {
        const LISTING: &str = "
            find /etc /usr/local /usr/lib/systemd/system/etcd* /var/lib/quorate ! -type d -printf '%p %i %u %m %T@\\n' || :
            find /var/lib/etcd -maxdepth 2 -type d -printf '%p %i %u\\n' || :
            if systemctl --quiet is-active etcd; then systemctl show etcd --property MainPID; fi";
        let hosts: Vec<_> = scene.hosts().into_iter().filter(Host::is_on).collect();
        let lines = |host: &Host| host.sh(LISTING).lines().map(|line| format!("{host:?}: {line}")).collect::<Vec<_>>();
        Fingerprint(in_parallel(&hosts, lines).into_iter().flatten().collect())
    }

    #[track_caller]
    pub fn assert_unchanged(&self, scene: &Scene, by: &Finished) {
        let now = Fingerprint::of(scene);
        let changes: Vec<_> = self.0.symmetric_difference(&now.0).collect();
        assert!(changes.is_empty(), "these changed: {changes:#?}\nunder {by}");
    }
}

pub fn is_step(line: &str) -> bool {
    lab::step_of(line).is_some()
}

#[track_caller]
pub fn digest(plan: &Finished) -> String {
    let digest = plan.stdout.lines().find_map(|line| line.strip_prefix("digest: "));
    digest.unwrap_or_else(|| panic!("no digest from {plan}")).to_owned()
}

pub fn pids(scene: &Scene, hosts: &[Host]) -> Vec<u32> {
    in_parallel(hosts, |host| scene.cluster.pid(host))
}

pub fn member_id(scene: &Scene, host: &Host) -> u64 {
    scene.cluster.identity(host).member
}

pub fn member_ids(scene: &Scene, hosts: &[Host]) -> Vec<u64> {
    hosts.iter().map(|host| member_id(scene, host)).collect()
}

/// Writes a key through `host`, waiting out any election, and gives the key.
pub fn put(scene: &Scene, host: &Host, key: &str) -> String {
    wait_for("the cluster takes a write", || scene.cluster.client(host).put(key, "x"));
    key.to_owned()
}

/// Some writes, each acknowledged by `host` and so on its disk.
pub fn some_writes(scene: &Scene, host: &Host) -> Vec<String> {
    scene.cluster.ledger(from_ref(host)).close().keys
}

/// The copies of its data that quorate has set aside on a host.
pub fn set_aside(scene: &Scene, host: &Host) -> Vec<String> {
    let listing = host.sh(&format!("find {} -maxdepth 1 -name 'member.quorate-*'", scene.cluster.data_dir(host)));
    listing.lines().map(str::to_owned).collect()
}

/// Asserts that a key which the cluster no longer serves is still in the data set aside on `host`.
#[track_caller]
pub fn assert_set_aside_holds(scene: &Scene, host: &Host, key: &str) {
    let copies = set_aside(scene, host);
    let holds = |copy: &String| host.try_sh(&format!("grep -rqF {key} {copy}")).code == Some(0);
    assert!(copies.iter().any(holds), "{key} is in none of {copies:?} on {host:?}");
}

pub fn has_log(scene: &Scene, host: &Host) -> bool {
    host.try_sh(&format!("ls {}/member/wal/*.wal", scene.cluster.data_dir(host))).code == Some(0)
}

pub fn lose_disk(scene: &Scene, host: &Host) {
    scene.cluster.stop(from_ref(host));
    host.sh(&format!("rm -r {}/member", scene.cluster.data_dir(host)));
}

/// `etcdctl member add` by hand. Gives the new ID.
pub fn add_entry(scene: &Scene, peer_url: &str, learner: bool) -> u64 {
    scene.settle();
    wait_for("etcd takes the entry", || scene.cluster.client(&scene.members[0]).add_member(peer_url, learner))
}

/// Adds and starts `host` as a learner by hand, and never promotes it.
pub fn start_learner(scene: &Scene, host: &Host) -> u64 {
    let id = add_entry(scene, &scene.cluster.peer_url(host), true);
    for member in &scene.members {
        let lists_it = || scene.cluster.client(member).members().is_ok_and(|all| all.iter().any(|one| one.id == id));
        lab::wait_until("every member lists the learner", lists_it);
    }
    let peers = [scene.members.as_slice(), from_ref(host)].concat();
    scene.cluster.provision_with(host, &peers, &[("initial-cluster-state", "existing")]);
    scene.cluster.start(from_ref(host));
    lab::wait_until("the learner is up", || scene.cluster.is_active(host));
    id
}

/// Cuts `host` off from its peers and runs `--force-new-cluster` on it, which leaves two histories under one cluster ID.
pub fn split_off(scene: &Scene, host: &Host) {
    host.firewall("tcp dport 2380 reject with tcp reset");
    scene.cluster.stop(from_ref(host));
    scene.cluster.provision_with(host, &scene.members, &[("force-new-cluster", "true")]);
    scene.cluster.start(from_ref(host));
    scene.cluster.wait_until_serving(from_ref(host));
    scene.cluster.provision(host, &scene.members);
}
