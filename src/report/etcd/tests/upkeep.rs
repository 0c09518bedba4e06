//! The plans of the routine jobs, the choices in them, and `doctor` for monitoring systems.

use std::time::Duration;

use insta::assert_snapshot;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use quorate_planner::diagnose::Severity;
use quorate_planner::observation::{Asked, Leftover, LeftoverKind, Schedule, StoredFile};
use quorate_planner::plan::{Action, Cleaning, NewCa, Release, VersionChange};
use quorate_planner::service::{Overrides, Service};
use simulator::Mishap::*;

use super::*;
use crate::report::etcd::monitoring::{nagios_text, prometheus};
use crate::report::etcd::plan::text;

const RENEW_ALL: Intent = Intent::Renew { all: true, days: None };
const SCHEDULE: Schedule = Schedule { every: SignedDuration::from_hours(6), keep: 8 };

fn no_ca_yet() -> NewCa {
    NewCa { folder: "ca".into(), pem: None }
}

fn release(version: Version) -> Release {
    let program = plan::Program { file: "etcd".into(), sha256: "0ddba11".to_owned() };
    Release { version, programs: [("etcd".to_owned(), program)].into(), image: None }
}

fn running(version: Version, members: usize) -> Scene {
    Scene(World::after(version, members, 0, &[]).observe())
}

fn with_leftovers() -> Scene {
    let leftover = |(kind, path, days): (_, &str, i64)| {
        let time = Timestamp::from_second(-days * 86_400).unwrap();
        Leftover { kind, file: StoredFile { path: path.to_owned(), size: 1 << 20, time } }
    };
    let leftovers = [
        (LeftoverKind::Data, "/var/lib/etcd/member.quorate-1", 40),
        (LeftoverKind::Backup, "/backups/auto-1.db", 40),
        (LeftoverKind::Backup, "/backups/scheduled-2.db", 5),
        (LeftoverKind::Backup, "/backups/auto-3.db", 3),
        (LeftoverKind::Backup, "/backups/auto-3.db.v2.json", 3),
        (LeftoverKind::Program, "/usr/bin/etcd.quorate-3.4.23", 3),
    ];
    healthy().on("node1", |facts| {
        facts.upkeep.leftovers = leftovers.map(leftover).into();
        facts.system.schedule = Some((SCHEDULE, Timestamp::UNIX_EPOCH));
    })
}

fn hosts_at(plan: &Plan, step: &str) -> String {
    plan.steps().filter(|it| it.action.name() == step).map(|it| &it.host).join(" ")
}

#[test]
fn every_routine_job() {
    let mut expired = scene(3, 0, &[PowerCut]).with_tls(Tls::BEFORE_ROTATION);
    expired.0.taken = "1971-12-30T00:00:00Z".parse().unwrap();
    let expired = expired.on_all(|facts| {
        facts.upkeep.certificates[0].parsed.iter_mut().for_each(|it| it.not_after = Timestamp::UNIX_EPOCH);
    });
    let reboot = Intent::Reboot {
        hosts: names("node2"),
        command: Some("dnf -y update".into()),
        timeout: Duration::from_secs(600),
    };
    let downgrade = VersionChange { is_downgrade: true, canary: false };
    let one = || scene(1, 0, &[]);
    let jobs = [
        ("config_set", healthy(), set("max-wals", "9")),
        ("reboot", healthy(), reboot),
        ("move_leader", healthy(), Intent::MoveLeader { host: "node2".to_owned() }),
        ("renew", one().with_tls(Tls::BEFORE_ROTATION), RENEW_ALL),
        ("renew_expired", expired, Intent::Renew { all: false, days: Some(90) }),
        ("rotate_ca", one().with_tls(Tls::BEFORE_ROTATION), Intent::RotateCa { ca: no_ca_yet(), finish: false }),
        ("rotate_ca_finish", one().with_tls(Tls::TRUSTING_BOTH), Intent::RotateCa { ca: Tls::new_ca(), finish: true }),
        ("enable_tls", one(), Intent::EnableTls { ca: no_ca_yet(), peers_only: false }),
        ("schedule", healthy(), Intent::Schedule(Some(SCHEDULE))),
        ("clean", with_leftovers(), Intent::Clean(Cleaning::default())),
        ("uninstall", with_leftovers(), Intent::Clean(Cleaning { uninstall: true, ..Cleaning::default() })),
        ("downgrade", running(Version::new(3, 6, 4), 1), Intent::Upgrade(release(V3_5), downgrade)),
        ("downgrade_to_3_4", one(), Intent::Upgrade(release(Version::new(3, 4, 37)), downgrade)),
    ];
    for (name, scene, intent) in jobs {
        let plan = scene.plan(&intent).unwrap_or_else(|refusal| panic!("{name}: {refusal}"));
        // The digest covers the CAs, whose keys are new in each run of the tests.
        assert_snapshot!(name, plain(&text(&plan, false)).replace(&plan.digest(), "DIGEST"));
    }
}

#[test]
fn a_bare_host_is_bootstrapped_with_tls() {
    let bare = scene(0, 1, &[]).on("node1", |facts| {
        facts.service = Service::for_bare_host(V3_5, 252, &Overrides::default()).unwrap();
    });
    let options = PlanOptions { install: Some(plan::Installation::Release(release(V3_5))), ..PlanOptions::default() };
    let plan = plan::plan(&bare.0, &Intent::Bootstrap { tls: Some(no_ca_yet()) }, &options).unwrap();
    assert_snapshot!(plain(&text(&plan, false)));
}

#[test]
fn named_members_are_restarted_only_while_the_quorum_holds() {
    let stops = |scene: Scene, hosts| scene.plan(&restart(hosts)).map(|plan| hosts_at(&plan, "stop"));
    assert_eq!(stops(scene(5, 0, &[Dies(4)]), "node2").unwrap(), "node2");
    assert_eq!(
        stops(scene(3, 0, &[Stops(2)]), "node1 node3").unwrap(),
        "node3 node1",
        "the one that is down goes first"
    );
    assert!(matches!(stops(scene(3, 0, &[Stops(2)]), "node1"), Err(Refusal::WouldLoseQuorum { .. })));
    assert!(matches!(stops(scene(2, 0, &[]), "node1"), Err(Refusal::Unchangeable { .. })));
    assert!(stops(healthy().unasked("node3"), "node1").is_err(), "a member that gave no answer is not counted on");
    assert!(stops(scene(5, 0, &[]).unasked("node3"), "node3").is_err(), "nor is it stopped");
}

#[test]
fn a_setting_is_not_changed_unless_etcd_has_checked_it() {
    let unanswered =
        healthy().on("node2", |facts| facts.upkeep.rejected_settings = Some(Asked::Unanswered("no image".into())));
    assert!(unanswered.plan(&set("max-wals", "9")).unwrap_err().to_string().contains("could not check"));
    for name in ["data-dir", "force-new-cluster", "initial-cluster-state", "listen-peer-urls"] {
        assert!(matches!(healthy().plan(&set(name, "x")), Err(Refusal::BadSetting { .. })), "{name}");
    }
    let large = healthy().answering("node3", |answer| answer.status.size = 5000);
    assert!(large.plan(&set("quota-backend-bytes", "4000")).is_err());
}

#[test]
fn a_member_that_may_be_serving_is_not_stopped_for_an_expired_certificate() {
    let expire = |facts: &mut HostFacts| {
        facts.upkeep.certificates[0].parsed.iter_mut().for_each(|it| it.not_after = Timestamp::MIN);
    };
    let scene =
        scene(3, 0, &[Stops(2)]).with_tls(Tls::BEFORE_ROTATION).on_all(expire).unasked("node1").unasked("node2");
    let plan = scene.plan(&RENEW_ALL).unwrap();
    assert_eq!([hosts_at(&plan, "stop"), hosts_at(&plan, "renew certificate")], ["node3", "node1 node2 node3"]);
}

#[test]
fn a_canary_is_one_member_however_often_it_is_asked_for() {
    let newer = Version::new(3, 5, 30);
    let canary = Intent::Upgrade(release(newer), VersionChange { is_downgrade: false, canary: true });
    assert_eq!(hosts_at(&healthy().plan(&canary).unwrap(), "stop"), "node2");
    let after = healthy().installed(2, |etcd| etcd.version = newer).answering("node2", |it| it.status.version = newer);
    assert!(after.plan(&canary).unwrap().is_empty());
}

#[test]
fn the_threshold_leaves_out_members_with_little_to_gain() {
    let using =
        |part| move |answer: &mut EndpointStatus| (answer.status.size, answer.status.size_in_use) = (100, Some(part));
    let scene = healthy().answering("node1", using(51)).answering("node2", using(50)).answering("node3", using(100));
    let plan = scene.plan(&Intent::Defragment { compact: false, threshold: Some(50) }).unwrap();
    assert_eq!(hosts_at(&plan, "defragment"), "node2");
}

#[test]
fn clean_takes_only_what_was_asked_for() {
    let deleted = |cleaning| {
        let plan = with_leftovers().plan(&Intent::Clean(cleaning)).unwrap();
        let paths = plan
            .steps()
            .filter_map(|step| if let Action::Delete { file, .. } = &step.action { Some(file.name()) } else { None });
        paths.collect_vec().join(" ")
    };
    let month = Some(SignedDuration::from_hours(30 * 24));
    assert_eq!(deleted(Cleaning { older_than: month, ..Cleaning::default() }), "member.quorate-1 auto-1.db");
    assert_eq!(deleted(Cleaning { kinds: vec![LeftoverKind::Program], ..Cleaning::default() }), "etcd.quorate-3.4.23");
    assert_eq!(deleted(Cleaning { only: names("node1:/backups/auto-3.db"), ..Cleaning::default() }), "auto-3.db");
    for doubtful in
        [with_leftovers().unasked("node2"), with_leftovers().unreachable("node2"), with_leftovers().without("node3")]
    {
        assert!(doubtful.plan(&Intent::Clean(Cleaning::default())).is_err());
    }
}

#[test]
fn a_guard_that_was_taken_off_stays_off() {
    let edits = |scene: &Scene, intent| hosts_at(&scene.plan(&intent).unwrap(), "edit");
    let unguarded = healthy().installed(1, |_| ());
    assert_eq!(edits(&unguarded, restart("")), "node1");
    let on_purpose = unguarded.noting("node1", Note::Unguarded);
    assert_eq!(edits(&on_purpose, restart("")), "");
    assert_eq!(edits(&on_purpose, Intent::FixStartScript { undo: false }), "node1");
}

#[test]
fn monitoring_tells_unknown_from_down() {
    let scenes = [healthy(), scene(4, 0, &[]), scene(3, 0, &[Stops(2)]), healthy().unasked("node3")];
    let nagios = |scene: &Scene, fail_on| scene.report(|status, findings| nagios_text(status, findings, fail_on));
    let states = |fail_on| scenes.iter().map(|scene| format!("{:?}", nagios(scene, fail_on).0)).join(" ");
    assert_eq!(states(Severity::Error), "Ok Warning Critical Unknown");
    assert_eq!(states(Severity::Warning), "Ok Critical Critical Unknown");
    assert_snapshot!(format!("{}\n\n{}", nagios(&scenes[2], Severity::Error).1, scenes[3].report(prometheus)));
}
