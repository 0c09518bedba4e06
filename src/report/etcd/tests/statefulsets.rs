//! Plans and refusals for a StatefulSet's pods.

use insta::assert_snapshot;
use itertools::Itertools;
use quorate_planner::observation::Asked;
use quorate_planner::plan::Action;
use quorate_planner::statefulset::{Claim, Owner, Pod, Program, Volume};
use simulator::Mishap::*;

use super::*;
use crate::report::etcd::plan::text;

impl Scene {
    /// Makes `node1` the pod `etcd-0`, and so on.
    pub(super) fn in_pods(mut self, replicas: u32, change: impl Fn(&mut Pod)) -> Self {
        for (index, host) in (0_u8..).zip(&mut self.0.hosts) {
            host.name = format!("etcd-{index}");
            if let Some(facts) = host.facts_mut() {
                let mut installation = Installation::usual(V3_5, index + 1);
                installation.set("initial-cluster-state", "new");
                let state = facts.service.state;
                facts.service = installation.pod(index.into(), replicas, &change);
                facts.service.state = state;
            }
        }
        self
    }
}

pub fn use_bitnami(pod: &mut Pod) {
    (pod.template.image, pod.template.command) = ("docker.io/bitnami/etcd:3.5.16-debian-12-r0".to_owned(), Vec::new());
}

pub fn use_empty_dir(pod: &mut Pod) {
    pod.template.volumes.values_mut().for_each(|volume| *volume = Volume::EmptyDir);
}

pub fn operator(is_paused: bool) -> Option<Owner> {
    Some(Owner::Operator { object: "EtcdCluster/main".to_owned(), is_paused })
}

fn claim(pod: &mut Pod) -> &mut Claim {
    let Some(Volume::Claim(claim)) = pod.template.volumes.values_mut().next() else { panic!("it has a claim") };
    claim
}

fn scale(replicas: u32) -> Intent {
    Intent::Scale { replicas }
}

#[test]
fn plans() {
    let new_pod = with_spare().in_pods(3, |pod| {
        claim(pod).is_bound = pod.index < 3;
        pod.set.owner = Some(Owner::Deployer("the Helm release main".to_owned()));
    });
    let plans = [
        ("scale_up", new_pod.plan(&scale(4))),
        ("scale_down", scene(5, 0, &[]).in_pods(5, |_| ()).plan(&scale(3))),
        ("rebuild_from_the_last_pod", scene(3, 0, &[LosesDisk(0), LosesDisk(1)]).in_pods(3, |_| ()).plan(&recover(""))),
    ];
    for (name, plan) in plans {
        assert_snapshot!(name, plain(&text(&plan.unwrap(), false)));
    }
}

#[test]
fn refusals() {
    let broken = |change: fn(&mut Pod)| scene(3, 0, &[LosesDisk(2)]).in_pods(3, change).plan(&recover(""));
    let unread = healthy().in_pods(3, |_| ()).on("etcd-1", |facts| facts.system.unread = Some("no image".to_owned()));
    let refused = [
        broken(use_bitnami),
        broken(use_empty_dir),
        broken(|pod| pod.set.owner = operator(false)),
        broken(|pod| claim(pod).is_exclusive = true),
        broken(|pod| claim(pod).is_being_deleted = true),
        broken(|pod| pod.template.stop_hook = Some("/scripts/prestop.sh".to_owned())),
        broken(|pod| pod.template.command = names("/scripts/setup.sh")),
        broken(|pod| {
            let text = Asked::Answered("rm -rf /data/*; exec etcd".to_owned());
            pod.template.programs = vec![Program { place: "its start script".to_owned(), text, runs_at_start: true }];
        }),
        broken(|pod| pod.current_image = Some("registry.k8s.io/etcd:3.4.13-0".to_owned())),
        broken(|pod| pod.is_below_partition = true),
        unread.plan(&scale(2)),
        healthy().in_pods(3, |_| ()).plan(&remove("etcd-1")),
        healthy().in_pods(3, |_| ()).plan(&set("max-wals", "9")),
    ];
    let shown = refused.map(|outcome| Error::from(&outcome.map(|plan| plan.title).unwrap_err()));
    assert_snapshot!(shown.iter().map(|error| format!("{error}\nhint: {}\n", error.hint.as_ref().unwrap())).join("\n"));
    assert!(broken(|pod| pod.set.owner = operator(true)).is_ok());
    assert!(broken(|pod| pod.template.stop_hook = Some("/bin/sh -c sleep 5".to_owned())).is_ok());
}

#[test]
fn apply_removes_members_only_with_prune() {
    let scaled_down = scene(5, 0, &[Stops(3), Stops(4)]).in_pods(3, |_| ());
    let plan = scaled_down.plan(&Intent::Apply { prune: false }).unwrap();
    assert!(plan.is_empty() && plan.warnings[0].contains("--prune"), "{plan:?}");
    assert_eq!(scaled_down.plan(&Intent::Apply { prune: true }).unwrap().after().voters, 3);
}

#[test]
fn the_claim_of_a_removed_member_is_left_alone() {
    let scaled_down = scene(4, 0, &[IsEvicted(3)]).in_pods(3, |_| ());
    assert!(scaled_down.plan(&recover("")).unwrap().is_empty());
    assert!(scaled_down.plan(&scale(3)).unwrap().is_empty());
    assert!(scaled_down.plan(&scale(4)).unwrap().steps().any(|step| matches!(step.action, Action::MoveDataAside(_))));
}

#[test]
fn defrag_goes_on_without_a_backup_where_no_volume_can_be_read() {
    let unread = healthy().in_pods(3, use_bitnami).on_all(|facts| facts.system.unread = Some("forbidden".to_owned()));
    let plan = unread.plan(&DEFRAG).unwrap();
    assert!(plan.steps().all(|step| !matches!(step.action, Action::Backup(_))));
    assert!(plan.warnings.iter().any(|warning| warning.contains("no backup")));
}
