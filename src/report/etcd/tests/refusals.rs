//! An observation and a command for every refusal.

use insta::assert_snapshot;
use itertools::Itertools;
use quorate_base::error::Kind;
use quorate_planner::disk::{Key, Stamp};
use quorate_planner::observation::{Asked, Port};
use quorate_planner::plan::{RefusalCode, TaskChange, TaskKind};
use simulator::Mishap::*;
use strum::IntoEnumIterator;

use super::findings::{
    rivals, with_blocked_port, with_certificate, with_https_listener, with_two_lists, with_two_names,
};
use super::*;

/// A new refusal does not compile until it has a case here.
fn case(code: RefusalCode) -> Result<Plan, Refusal> {
    use RefusalCode::*;
    let sync = Intent::SyncDiscovery { url: DISCOVERY.to_owned() };
    let renamed = || scene(3, 0, &[Dies(2)]).host("node3", |host| (host.name, host.address) = ("db".to_owned(), None));
    let with_terms =
        |scene: Scene, intent: Intent, plan_options: PlanOptions| plan::plan(&scene.0, &intent, &plan_options);
    let restorable = || healthy().with_restore_tool();
    match code {
        UnknownHost => healthy().plan(&add("node9")),
        UnknownMember => renamed().plan(&remove("etcd3")),
        UnmatchedMember => renamed().plan(&remove("db")),
        MayBeInInventory => renamed().plan(&Intent::Apply { prune: true }),
        Unanswered => healthy().unasked("node1").unasked("node2").unasked("node3").plan(&recover("")),
        NotInspected => healthy().without("node2").without("node3").plan(&remove("node1")),
        // The pipeline gives this one, and not the planner.
        PlanChanged => Err(Refusal::PlanChanged { hosts_back: names("node2") }),
        SchemeChanged => scene(3, 0, &[Stops(2)]).installed(3, with_https_listener).plan(&recover("")),
        NotFenced => scene(3, 0, &[Stops(2)]).rejecting("node3").plan(&recover("node3")),
        ForeignDiscovery => healthy().with_discovery(Some(&[("a1", "other=http://other:2380")])).plan(&sync),
        NoEtcd => with_spare().host("node4", |host| host.reachability = Reachability::NoEtcd).plan(&add("node4")),
        Unreadable => with_spare().rejecting("node4").plan(&add("node4")),
        Unseen => with_spare().unreachable("node4").plan(&add("node4")),
        Unchangeable => healthy().installed(2, |etcd| etcd.version = Version::new(3, 6, 4)).plan(&restart("")),
        NoData => {
            let emptied = scene(1, 0, &[LosesDisk(0)]);
            let copy = names("/var/lib/etcd/member.quorate-20260131T120000Z/snap/db");
            emptied.on("node1", |facts| facts.system.databases = copy).plan(&recover(""))
        }
        UnclearSide => rivals().plan(&recover("")),
        BadSource => {
            with_terms(with_spare(), recover(""), PlanOptions { from: Some("node4".into()), ..PlanOptions::default() })
        }
        UnfinishedRestore => {
            healthy().noting("node1", Note::Restoring { hosts: names("node1") }).plan(&remove("node3"))
        }
        NoQuorum => scene(3, 0, &[Stops(1), Stops(2)]).plan(&remove("node3")),
        MembersDown => scene(3, 1, &[Dies(2)]).plan(&add("node4")),
        AddressChanged => scene(3, 1, &[GetsNewAddress(2)]).plan(&add("node4")),
        WouldLoseQuorum => scene(3, 0, &[Stops(2)]).plan(&remove("node2")),
        LearnerInTheWay => scene(3, 2, &[StaysLearner(3)]).plan(&add("node5")),
        Fallen => {
            let task =
                TaskChange { host: "node2".into(), kind: TaskKind::Restart, backs_up: false, stopped: [].into() };
            let plan_options = PlanOptions { tried: ["node3".to_owned()].into(), ..PlanOptions::default() };
            with_terms(scene(3, 0, &[Stops(2)]), Intent::ByTask(task), plan_options)
        }
        LastVoter => scene(1, 0, &[]).plan(&remove("node1")),
        ForeignData => rivals().plan(&add("node2")),
        UnreadData => {
            let stray = scene(3, 1, &[Strays(3, true)]);
            stray.on("node4", |facts| change_keys(facts, |keys| keys.complete = false)).plan(&add("node4"))
        }
        VersionMismatch => with_spare().installed(4, |etcd| etcd.version = Version::new(3, 3, 15)).plan(&add("node4")),
        DuplicateName => with_spare().installed(4, |etcd| etcd.set("name", "node1")).plan(&add("node4")),
        DuplicateUrl => with_spare()
            .host("node4", |host| (host.address, host.address_is_forced) = (Some("10.0.0.1".into()), true))
            .plan(&add("node4")),
        NoAddress => {
            let lost = with_spare().host("node4", |host| host.address = None);
            lost.on("node4", |facts| facts.system.addresses.clear()).plan(&add("node4"))
        }
        SettingsConflict => with_spare().installed(4, with_two_names).plan(&add("node4")),
        Certificate => {
            let broken = Some(Err(Error::input("no PEM certificate found")));
            with_certificate(with_spare(), "node4", broken).plan(&add("node4"))
        }
        NoSpace => with_spare().on("node4", |facts| facts.system.free_for_data = 1 << 20).plan(&add("node4")),
        PortBlocked => with_blocked_port(with_spare(), "node1", "10.0.0.4").plan(&add("node4")),
        NotLost => healthy().unreachable("node3").plan(&recover("node3")),
        VotersUnaccounted => scene(3, 0, &[Dies(1), Dies(2)]).plan(&recover("")),
        OriginalMayLive => scene(3, 1, &[VolumeMoves(2)]).plan(&add("node4")),
        AlreadyFounded => healthy().plan(&BOOTSTRAP),
        ListsDisagree => with_two_lists().with_discovery(Some(&[])).plan(&sync),
        Discovery => healthy().with_discovery(None).plan(&sync),
        Unsupported => {
            let etcd_2 = Scene(World::after(Version::new(2, 3, 8), 1, 0, &[]).observe());
            etcd_2.plan(&Intent::Save { destination: plan::Destination::File("backup.db".into()), replaces: None })
        }
        NoRestoreTool => healthy().plan(&restore(|_| ())),
        WouldDropV2 => {
            let add_key = |facts: &mut HostFacts| {
                change_keys(facts, |keys| _ = keys.entries.insert(Key::v2("/calico"), Stamp::new(b"", 1)))
            };
            restorable().on_all(add_key).plan(&restore(|_| ()))
        }
        WouldDropAuth => {
            restorable().answering("node1", |answer| answer.auth_enabled = Asked::Answered(true)).plan(&restore(|_| ()))
        }
        NoChecksum => restorable().plan(&restore(|file| file.checksum = None)),
        SnapshotTooNew => restorable().plan(&restore(|file| file.version = Some(Version::new(3, 6, 0)))),
        NotAMember => with_spare().plan(&restart("node4")),
        BadSetting => healthy().plan(&set("election-timeout", "400")),
        NoCaKey => {
            let tried = || vec![Err("ca.key: the key does not belong to the CA's certificate".to_owned())];
            let scene = healthy().with_tls(Tls::BEFORE_ROTATION).on_all(|facts| facts.upkeep.signers = tried());
            scene.plan(&Intent::Renew { all: true, days: None })
        }
        CaNotTrusted => {
            let scene =
                healthy().with_tls(Tls::TRUSTING_BOTH).on("node2", |facts| facts.upkeep = Tls::BEFORE_ROTATION.facts());
            scene.plan(&Intent::RotateCa { ca: Tls::new_ca(), finish: true })
        }
        Unhealthy => scene(3, 0, &[Stops(2)]).plan(&Intent::Clean(plan::Cleaning::default())),
        UpgradeGate => healthy().plan(&upgrade(Version::new(3, 7, 0), "")),
    }
}

#[test]
fn every_refusal() {
    let show = |code| match case(code) {
        Err(refusal) if RefusalCode::from(&refusal) == code => {
            let Error { kind, message, hint } = Error::from(&refusal);
            let hint = hint.map(|hint| format!("hint: {hint}\n")).unwrap_or_default();
            Ok(format!("{}\n{kind:?}: {message}\n{hint}", serde_json::json!(refusal)))
        }
        other => Err(format!("the case for {code:?} gives {:?}", other.map(|plan| plan.title))),
    };
    let (shown, wrong): (Vec<_>, Vec<_>) = RefusalCode::iter().map(show).partition_result();
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_snapshot!(shown.join("\n"));
}

#[test]
fn a_refused_connection_is_no_firewall_if_etcd_has_exited_since_it_answered() {
    let closed =
        with_spare().on("node4", |facts| _ = facts.network.ports.insert(("10.0.0.1".into(), 2380), Port::Closed));
    assert!(matches!(closed.plan(&add("node4")), Err(Refusal::PortBlocked { .. })));
    assert!(closed.on("node1", |facts| facts.network.has_exited = true).plan(&add("node4")).is_ok());
}

#[test]
fn a_host_that_could_not_be_read_is_bad_input_only_if_it_is_set_up_wrongly() {
    let refused = |error| {
        let scene = healthy().host("node3", |host| host.reachability = Reachability::Unreadable(error));
        Error::from(&scene.plan(&restart("")).unwrap_err())
    };
    let timed_out = refused(Error::failed("etcd did not answer in time"));
    assert_eq!((timed_out.kind, &*timed_out.message), (Kind::Refused, "node3: etcd did not answer in time"));
    assert!(timed_out.hint.unwrap().starts_with("run this again"));
    assert_eq!(refused(Error::input("permission denied")).kind, Kind::Input);
}
