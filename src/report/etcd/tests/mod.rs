//! Pins what the etcd commands print. Observations come from the simulator, so no host is needed.
//!
//! After a deliberate change, `INSTA_UPDATE=always ./dev check` rewrites the snapshots. Review them as a diff.

mod findings;
mod plans;
mod refusals;
mod statefulsets;
mod upkeep;

use std::sync::Arc;

use quorate_base::error::Error;
use quorate_planner::diagnose::{ClusterStatus, SourceChoice, diagnose};
use quorate_planner::disk::SnapshotFile;
use quorate_planner::note::Note;
use quorate_planner::observation::{
    Discovery, EndpointStatus, Host, HostFacts, NoAnswer, Observation, Reachability, RestoreTool,
};
use quorate_planner::plan::{self, Intent, Plan, PlanOptions, Refusal, Snapshot, Waivers};
use quorate_planner::version::Version;
use simulator::{Installation, Mishap, Tls, World};

const V3_5: Version = Version::new(3, 5, 16);

/// An observation to change step by step. Hosts are `node1` and up, and a mishap counts them from 0.
#[derive(Clone)]
struct Scene(Observation);

fn scene(members: usize, spares: usize, mishaps: &[Mishap]) -> Scene {
    Scene(World::after(V3_5, members, spares, mishaps).observe())
}

fn healthy() -> Scene {
    scene(3, 0, &[])
}

fn in_static_pods(members: usize, spares: usize, mishaps: &[Mishap]) -> Scene {
    let mut world = World::after(V3_5, members, spares, mishaps);
    world.has_static_pods = true;
    Scene(world.observe())
}

fn with_spare() -> Scene {
    scene(3, 1, &[])
}

impl Scene {
    fn host(mut self, name: &str, change: impl FnOnce(&mut Host)) -> Self {
        change(self.0.hosts.iter_mut().find(|host| host.name == name).unwrap());
        self
    }

    fn on(self, name: &str, change: impl FnOnce(&mut HostFacts)) -> Self {
        self.host(name, |host| change(host.facts_mut().unwrap()))
    }

    fn on_all(mut self, change: impl Fn(&mut HostFacts)) -> Self {
        self.0.hosts.iter_mut().filter_map(Host::facts_mut).for_each(change);
        self
    }

    fn answering(self, name: &str, change: impl FnOnce(&mut EndpointStatus)) -> Self {
        self.on(name, |facts| change(facts.answer.as_mut().unwrap()))
    }

    fn noting(self, name: &str, note: Note) -> Self {
        self.on(name, |facts| facts.system.notes.push(note))
    }

    /// Gives `nodeN` another installation of etcd, which runs if the old one did.
    fn installed(self, number: u8, change: impl FnOnce(&mut Installation)) -> Self {
        let mut installation = Installation::usual(V3_5, number);
        change(&mut installation);
        self.on(&format!("node{number}"), |facts| {
            let state = facts.service.state;
            facts.service = installation.service();
            facts.service.state = state;
        })
    }

    fn unasked(self, name: &str) -> Self {
        let cause = "etcd runs, but http://127.0.0.1:2379 gives no answer on its own host: connection refused";
        self.on(name, |facts| (facts.answer, facts.no_answer) = (None, Some(NoAnswer::Unknown(cause.to_owned()))))
    }

    fn unreachable(self, name: &str) -> Self {
        self.host(name, |host| host.reachability = Reachability::Unreachable(Error::failed("no route to host")))
    }

    fn rejecting(self, name: &str) -> Self {
        let error = Error::input("the key was not accepted").hint("check --private-key");
        self.host(name, |host| host.reachability = Reachability::Unreadable(error))
    }

    fn without(mut self, name: &str) -> Self {
        self.0.hosts.retain(|host| host.name != name);
        self
    }

    fn with_tls(self, tls: Tls) -> Self {
        self.on_all(|facts| facts.upkeep = tls.facts())
    }

    fn with_restore_tool(self) -> Self {
        let tool = RestoreTool { path: "/usr/bin/etcdutl".to_owned(), bumps_revision: true };
        self.on_all(|facts| facts.network.restore_tool = Some(tool.clone()))
    }

    /// `entries` is `None` if the service does not answer.
    fn with_discovery(mut self, entries: Option<&[(&str, &str)]>) -> Self {
        let members = entries.map(|entries| entries.iter().map(|&(id, value)| (id.into(), value.into())).collect());
        let listing = members.map(|members| quorate_planner::api::Listing { size: Some(3), members });
        let listing = listing.ok_or_else(|| Error::failed("connection refused"));
        self.0.discovery = Some(Discovery { url: DISCOVERY.to_owned(), via: "node1".to_owned(), listing });
        self
    }

    fn plan(&self, intent: &Intent) -> Result<Plan, Refusal> {
        plan::plan(&self.0, intent, &PlanOptions::default())
    }

    fn report<T>(&self, show: impl FnOnce(&ClusterStatus, &[quorate_planner::diagnose::Finding]) -> T) -> T {
        let status = ClusterStatus::new(&self.0, &SourceChoice::default());
        show(&status, &diagnose(&status))
    }
}

const DISCOVERY: &str = "https://discovery.example.com/token";

fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

fn add(hosts: &str) -> Intent {
    Intent::Add { hosts: names(hosts), role: None }
}

fn restart(hosts: &str) -> Intent {
    Intent::Restart { hosts: names(hosts) }
}

fn set(name: &str, value: &str) -> Intent {
    Intent::Configure { hosts: Vec::new(), settings: vec![(name.to_owned(), Some(value.to_owned()))] }
}

const DEFRAG: Intent = Intent::Defragment { compact: true, threshold: None };
const BOOTSTRAP: Intent = Intent::Bootstrap { tls: None };

fn remove(members: &str) -> Intent {
    Intent::Remove { members: names(members) }
}

fn recover(lost: &str) -> Intent {
    Intent::Recover { lost: names(lost) }
}

fn restore(change: impl FnOnce(&mut SnapshotFile)) -> Intent {
    let mut contents = SnapshotFile {
        size: 1 << 20,
        revision: 40,
        keys: 12,
        checksum: Some("c0ffee".to_owned()),
        sha256: "5ca1ab1e".to_owned(),
        version: Some(V3_5),
        has_authentication: false,
    };
    change(&mut contents);
    let snapshot =
        Snapshot { name: "backup.db".to_owned(), host: None, file: "backup.db".into(), contents, v2: None, time: None };
    Intent::Restore { snapshot: Box::new(snapshot), lost: Vec::new(), waivers: Waivers::default() }
}

fn upgrade(version: Version, sha256: &str) -> Intent {
    let program = plan::Program { file: "etcd".into(), sha256: sha256.to_owned() };
    Intent::Upgrade(
        plan::Release { version, programs: [("etcd".to_owned(), program)].into(), image: None },
        plan::VersionChange::default(),
    )
}

fn change_keys(facts: &mut HostFacts, change: impl FnOnce(&mut quorate_planner::disk::Keys)) {
    change(Arc::make_mut(facts.keys.as_mut().unwrap()));
}

/// Colour depends on where the tests' own output goes.
fn plain(text: &str) -> String {
    console::strip_ansi_codes(text).into_owned()
}

fn pretty(value: &serde_json::Value) -> String {
    serde_json::to_string_pretty(value).unwrap()
}
