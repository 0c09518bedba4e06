//! `status`, `doctor`, and an observation for every finding.

use insta::assert_snapshot;
use itertools::Itertools;
use jiff::SignedDuration;
use quorate_planner::api::{Alarm, AlarmKind};
use quorate_planner::certificate::Certificate;
use quorate_planner::diagnose::Code;
use quorate_planner::member::Url;
use quorate_planner::observation::{Asked, CertificateFile, Metrics, Port, Purpose, Schedule};
use quorate_planner::service::{RunState, StaticPod, Supervisor};
use rcgen::date_time_ymd;
use simulator::Mishap::*;
use strum::IntoEnumIterator;

use super::*;
use crate::report::etcd::{WIDTH, findings, status};

pub fn with_certificate(scene: Scene, host: &str, parsed: Option<Result<Certificate, Error>>) -> Scene {
    let file =
        CertificateFile { purpose: Purpose::Peer, path: "/etc/ssl/etcd/peer.pem".to_owned(), parsed, ca_pem: None };
    scene.on(host, |facts| facts.certificates.push(file))
}

pub fn with_blocked_port(scene: Scene, from: &str, to: &str) -> Scene {
    scene.on(from, |facts| _ = facts.network.ports.insert((to.to_owned(), 2380), Port::Blocked))
}

pub fn with_https_listener(etcd: &mut Installation) {
    etcd.set("listen-peer-urls", "https://0.0.0.0:2380");
}

pub fn with_two_names(etcd: &mut Installation) {
    etcd.command.push_str(" --name other");
}

pub fn with_two_lists() -> Scene {
    healthy().on("node3", |facts| facts.member_list.as_mut().unwrap().members[0].peer_urls[0].port = 12380)
}

/// Two clusters that both hold keys.
pub fn rivals() -> Scene {
    scene(1, 1, &[Strays(1, true), Writes])
}

fn gateway(endpoint: &str, state: RunState) -> Scene {
    with_spare().on("node4", |facts| {
        facts.service.become_gateway(&Url::list(endpoint).unwrap()).unwrap();
        facts.service.state = state;
    })
}

fn with_pod(change: impl FnOnce(&mut StaticPod)) -> Scene {
    in_static_pods(1, 0, &[]).on("node1", |facts| {
        let Supervisor::Kubelet(pod) = &mut facts.service.supervisor else { panic!("it is a pod") };
        change(pod);
    })
}

fn with_metrics(metrics: Metrics) -> Scene {
    healthy().on("node1", |facts| facts.upkeep.metrics = Some(Asked::Answered(metrics)))
}

/// A new code does not compile until it has a case here.
fn case(code: Code) -> Scene {
    match code {
        Code::NoCluster => scene(1, 0, &[IsCorrupted(0)])
            .on("node1", |facts| facts.system.databases = names("/var/lib/etcd/member/snap/db")),
        Code::UnfinishedRestore => healthy().noting("node1", Note::Restoring { hosts: names("node1") }),
        Code::AccessDenied => {
            let error = Error::input("etcd refused access: user name is empty").hint("set etcd_auth_password");
            healthy().on("node3", |facts| (facts.answer, facts.no_answer) = (None, Some(NoAnswer::Denied(error))))
        }
        Code::NotChecked => {
            let scene = scene(5, 0, &[]).unasked("node2").unreachable("node3").without("node4");
            scene.answering("node1", |answer| {
                (answer.alarms, answer.auth_enabled) = (Asked::Unanswered("timed out".into()), Asked::Answered(true));
                answer.hash = Some(Asked::Unanswered("permission denied".into()));
            })
        }
        Code::RivalClusters => rivals(),
        Code::DiskFull => scene(3, 0, &[Stops(2)]).on("node3", |facts| facts.system.free_for_data = 0),
        Code::SchemeChanged => healthy().installed(3, with_https_listener),
        Code::KubeletDown => with_pod(|pod| pod.kubelet.is_running = false),
        Code::DuplicateManifest => with_pod(|pod| pod.duplicates.push(format!("{}.bak", pod.manifest))),
        Code::UnguardedManifest => with_pod(|_| ()),
        Code::UnguardedTemplate => healthy().in_pods(3, |_| ()),
        Code::UnsafeStartScript => healthy().in_pods(3, statefulsets::use_bitnami),
        Code::EphemeralData => healthy().in_pods(3, statefulsets::use_empty_dir),
        Code::NoDisruptionBudget => healthy().in_pods(3, |pod| pod.set.has_disruption_budget = Asked::Answered(false)),
        Code::ExternallyManaged => healthy().in_pods(3, |pod| pod.set.owner = statefulsets::operator(false)),
        Code::NoQuorum => scene(3, 0, &[Dies(1), Dies(2)]),
        Code::ClusterIdMismatch => scene(3, 1, &[Strays(3, true)]),
        Code::DataDivergence => scene(3, 0, &[Writes, Writes, Writes, Stops(2), Refounding, Writes]),
        Code::MemberListsDisagree => with_two_lists(),
        Code::CorruptDataDir => scene(3, 0, &[IsCorrupted(2)]),
        Code::EmptyDataDir => scene(3, 0, &[LosesDisk(2)]),
        Code::RemovedMember => scene(4, 0, &[IsEvicted(3)]),
        Code::DuplicateMember => {
            let copy = healthy().0.hosts[2].facts().unwrap().disk.clone();
            with_spare().on("node4", |facts| facts.disk = copy)
        }
        Code::AddressChanged => scene(3, 0, &[Stops(2), GetsNewAddress(2)]),
        Code::UnresolvablePeer => {
            let named = healthy().on_all(|facts| {
                let members = facts.member_list.iter_mut().flat_map(|member_list| &mut member_list.members);
                members.for_each(|member| member.peer_urls[0].host.clone_from(&member.name));
            });
            named.on("node1", |facts| {
                let found =
                    [("node1", vec![[10, 0, 0, 1].into()]), ("node2", vec![[10, 0, 0, 2].into()]), ("node3", vec![])];
                facts.network.names = found.map(|(name, addresses)| (name.to_owned(), addresses)).into();
            })
        }
        Code::PeerPortBlocked => with_blocked_port(healthy(), "node1", "10.0.0.3"),
        Code::WrongOwnership => {
            healthy().on("node1", |facts| facts.system.misowned = Some("/var/lib/etcd/member".into()))
        }
        Code::FlagEnvConflict => healthy().installed(1, with_two_names),
        Code::ForceNewCluster => healthy().installed(1, |etcd| etcd.set("force-new-cluster", "true")),
        Code::BadCertificate => with_certificate(healthy(), "node1", None),
        Code::MemberDown => scene(5, 0, &[Stops(3), Dies(4)]),
        Code::UnstartedMember => scene(3, 1, &[IsAddedByHand(3)]),
        Code::StuckLearner => scene(3, 1, &[StaysLearner(3)]),
        Code::Alarm => healthy().answering("node1", |answer| {
            answer.alarms = Asked::Answered(vec![Alarm { member: answer.status.member, kind: AlarmKind::NoSpace }]);
        }),
        Code::GatewayDown => gateway("http://10.0.0.1:2379", RunState::Stopped),
        Code::HostUnseen => scene(3, 1, &[Dies(3)]),
        Code::NotInspected => {
            let mut scene = healthy();
            let identity = scene.0.hosts[2].facts().unwrap().identity().unwrap();
            scene.0.asked_remotely.insert(identity, true);
            scene.without("node3")
        }
        Code::RestartPending => healthy().installed(1, |etcd| etcd.version = Version::new(3, 5, 30)),
        Code::GuessingStartScript => healthy().installed(1, Installation::use_mantls_script),
        Code::NotAMember => with_spare(),
        Code::NotEnabled => healthy().on("node1", |facts| facts.service.enabled = false),
        Code::Unfinished => healthy().noting("node1", Note::Joining),
        Code::StaleGateway => gateway("http://10.0.0.9:2379", RunState::Running { pid: 1 }),
        Code::NearQuota => healthy().answering("node1", |answer| answer.status.size = 1900 << 20),
        Code::MixedVersions => healthy().answering("node1", |answer| answer.status.version = Version::new(3, 4, 23)),
        Code::SettingsDiffer => {
            let spelt_out = healthy().installed(1, |etcd| etcd.set("heartbeat-interval", "100"));
            spelt_out.installed(2, |etcd| etcd.set("quota-backend-bytes", "8000000000"))
        }
        Code::LowDiskSpace => healthy().on("node1", |facts| facts.system.free_for_data = 100 << 20),
        Code::SlowFsync => with_metrics(Metrics { fsyncs: 1000, slow_fsyncs: 11, ..Metrics::default() }),
        Code::FrequentElections => {
            with_metrics(Metrics { leader_changes: 20, uptime: SignedDuration::from_hours(3), ..Metrics::default() })
        }
        Code::ClockSkew => {
            let between = |least, most| Some(SignedDuration::from_secs(least)..=SignedDuration::from_secs(most));
            // The answer from node3 was slow, and so proves nothing.
            let slow = healthy().on("node3", |facts| facts.system.clock_offset = between(-30, 30));
            slow.on("node1", |facts| facts.system.clock_offset = between(-1, 0))
                .on("node2", |facts| facts.system.clock_offset = between(7, 8))
        }
        Code::Fragmented => healthy().answering("node1", |answer| {
            (answer.status.size, answer.status.size_in_use) = (900 << 20, Some(100 << 20))
        }),
        Code::StaleBackup => healthy().on("node1", |facts| {
            let schedule = Schedule { every: SignedDuration::from_hours(6), keep: 2 };
            facts.system.schedule = Some((schedule, jiff::Timestamp::from_second(-3 * 86_400).unwrap()));
        }),
        Code::SingleVoter => scene(1, 0, &[]),
        Code::EvenSize => scene(4, 0, &[]),
        Code::TooManyVoters => scene(9, 0, &[]),
        Code::CertificateExpiry => {
            // The scene's clock shows the start of 1970.
            let mut request = rcgen::CertificateParams::default();
            (request.not_before, request.not_after) = (date_time_ymd(1970, 1, 1), date_time_ymd(1970, 1, 11));
            let pem = request.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
            with_certificate(healthy(), "node1", Some(Certificate::parse(pem.as_bytes())))
        }
    }
}

#[test]
fn every_finding() {
    let text = |code| {
        let mut found = case(code).report(|_, findings| findings.to_vec());
        let codes = found.iter().map(|finding| finding.code).collect_vec();
        found.retain(|finding| finding.code == code);
        assert!(!found.is_empty(), "the case for {code:?} gives {codes:?}");
        findings::text(&found).rsplit_once('\n').unwrap().0.to_owned()
    };
    assert_snapshot!(plain(&Code::iter().map(text).join("\n")));
}

#[test]
fn status_and_doctor() {
    let long_name = healthy().host("node1", |host| host.name = "ip-10-0-0-1.eu-central-1.compute.internal".to_owned());
    let scenes = [
        ("healthy", healthy()),
        ("broken", scene(5, 2, &[Strays(5, true), Dies(3), LosesDisk(4)])),
        ("unknown", healthy().unasked("node1").unasked("node2").unasked("node3")),
        ("not_inspected", case(Code::NotInspected)),
        ("long_name", long_name),
    ];
    for (name, scene) in scenes {
        let status = plain(&scene.report(status::text));
        assert!(status.lines().all(|line| line.len() <= WIDTH), "{status}");
        assert_snapshot!(format!("status_{name}"), status);
        assert_snapshot!(format!("doctor_{name}"), plain(&scene.report(|_, findings| findings::text(findings))));
    }
    let scene = scene(3, 0, &[Stops(2)]);
    assert_snapshot!("status_json", pretty(&scene.report(status::json)));
    assert_snapshot!("doctor_json", pretty(&scene.report(|_, findings| findings::json(findings))));
}
