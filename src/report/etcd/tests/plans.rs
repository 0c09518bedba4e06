//! Each command's plan, as text and as JSON.

use insta::assert_snapshot;
use quorate_planner::observation::Role;
use simulator::Mishap::*;

use super::*;
use crate::report::etcd::plan::{json, text};

fn commands() -> Vec<(&'static str, Scene, Intent)> {
    let replace = Intent::Replace { old: "node1".to_owned(), new: "node4".to_owned() };
    let stale_entry = healthy().with_discovery(Some(&[("dead", "node1=http://10.0.0.1:2380")]));
    let (version, image) = (Version::new(3, 5, 30), Some("registry.k8s.io/etcd:3.5.30-0".to_owned()));
    let image = plan::Release { version, programs: [].into(), image };
    vec![
        ("bootstrap", scene(0, 3, &[]), BOOTSTRAP),
        ("add", with_spare().installed(4, |_| ()), add("node4")),
        ("add_from_another_cluster", scene(3, 1, &[Strays(3, true)]), add("node4")),
        ("add_before_3_4", Scene(World::after(Version::new(3, 3, 15), 1, 1, &[]).observe()), add("node2")),
        ("add_gateway", with_spare(), Intent::Add { hosts: names("node4"), role: Some(Role::Gateway) }),
        ("remove", healthy(), remove("node3")),
        ("replace", scene(3, 1, &[Dies(0)]), replace),
        ("replace_healthy", with_spare(), Intent::Replace { old: "node1".to_owned(), new: "node4".to_owned() }),
        ("apply", with_spare(), Intent::Apply { prune: false }),
        ("apply_prune", scene(4, 0, &[Dies(3)]).without("node4"), Intent::Apply { prune: true }),
        ("recover_nothing", healthy(), recover("")),
        ("recover_start", scene(3, 0, &[PowerCut]), recover("")),
        ("recover_lost_data", scene(3, 0, &[LosesDisk(2)]), recover("")),
        ("recover_new_address", scene(3, 0, &[Stops(2), GetsNewAddress(2)]), recover("")),
        ("recover_rebuild", scene(5, 0, &[Dies(0), Dies(3), Dies(4)]), recover("node1 node4 node5")),
        (
            "fix_start_script",
            healthy().installed(1, Installation::use_mantls_script),
            Intent::FixStartScript { undo: false },
        ),
        ("fix_start_script_undo", healthy(), Intent::FixStartScript { undo: true }),
        ("discovery_sync", stale_entry, Intent::SyncDiscovery { url: DISCOVERY.to_owned() }),
        (
            "snapshot_save",
            healthy(),
            Intent::Save { destination: plan::Destination::File("backup.db".into()), replaces: None },
        ),
        ("snapshot_restore", healthy().with_restore_tool(), restore(|_| ())),
        ("restart", healthy(), restart("")),
        ("upgrade", healthy(), upgrade(Version::new(3, 5, 30), "0ddba11")),
        ("static_pod_add", in_static_pods(3, 1, &[]), add("node4")),
        ("static_pod_rebuild", in_static_pods(3, 0, &[Dies(1), Dies(2)]), recover("node2 node3")),
        ("static_pod_fix_start_script", in_static_pods(1, 0, &[]), Intent::FixStartScript { undo: false }),
        ("static_pod_upgrade", in_static_pods(1, 0, &[]), Intent::Upgrade(image, plan::VersionChange::default())),
        ("defrag", healthy(), DEFRAG),
    ]
}

#[test]
fn every_command() {
    for (name, scene, intent) in commands() {
        let plan = scene.plan(&intent).unwrap_or_else(|refusal| panic!("{name}: {refusal}"));
        assert_snapshot!(format!("{name}_text"), plain(&text(&plan, false)));
        assert_snapshot!(format!("{name}_json"), one_step_a_line(json(&plan)));
    }
}

fn one_step_a_line(mut plan: serde_json::Value) -> String {
    let steps = plan["steps"].take();
    steps.as_array().unwrap().iter().fold(pretty(&plan), |text, step| format!("{text}\n{step}"))
}

#[test]
fn notes_and_the_guards_script_are_shown_when_verbose() {
    let plan = scene(3, 0, &[Dies(1), Dies(2)]).installed(1, |_| ()).plan(&recover("node2 node3")).unwrap();
    assert_snapshot!(plain(&text(&plan, true)));
}

#[test]
fn the_digest_covers_inputs_and_not_client_writes() {
    let digest = |scene: &Scene, intent: &Intent| scene.plan(intent).unwrap().digest();
    let before = with_spare().with_restore_tool();
    let after = scene(3, 1, &[Writes, Writes]).with_restore_tool();
    let after = after.on_all(|facts| facts.answer.iter_mut().for_each(|answer| answer.status.revision += 2));
    let newer = Version::new(3, 5, 30);
    for intent in [add("node4"), restart(""), DEFRAG, restore(|_| ()), upgrade(newer, "a")] {
        assert_eq!(digest(&before, &intent), digest(&after, &intent), "{intent:?}");
    }
    assert_ne!(digest(&before, &restore(|_| ())), digest(&before, &restore(|file| file.sha256.push('0'))));
    assert_ne!(digest(&before, &upgrade(newer, "a")), digest(&before, &upgrade(newer, "b")));
}

#[test]
fn a_dead_host_is_matched_by_what_the_inventory_and_its_peers_know() {
    let removes = |change: fn(&mut Host), word: &str| {
        let dead = scene(3, 0, &[Dies(2)]).host("node3", |host| host.address = None);
        let plan = dead.host("node3", change).plan(&remove(word));
        plan.is_ok_and(|plan| plan.after().voters == 2)
    };
    assert!(removes(|_| (), "node3"), "by the member's name");
    assert!(removes(|host| host.name = "10.0.0.3".into(), "10.0.0.3"), "by an address for a name");
    assert!(removes(|host| (host.name, host.ssh_address) = ("db".into(), Some("10.0.0.3".into())), "db"));
    assert!(removes(|host| (host.name, host.in_dns.addresses) = ("db".into(), vec![[10, 0, 0, 3].into()]), "db"));
    assert!(removes(|host| host.name = "db".into(), "10.0.0.3"), "by the peer address");
    assert!(!removes(|host| host.name = "db".into(), "db"));
}

#[test]
fn a_short_name_does_not_match_another_domain() {
    let host = |change: fn(&mut Host)| healthy().host("node3", change).0.hosts.remove(2);
    assert!(host(|_| ()).is_called("node3.old.test"));
    assert!(!host(|host| host.name = "node3.new.test".into()).is_called("node3.old.test"));
    assert!(!host(|host| host.in_dns.other_hosts_names = ["node3.old.test".into()].into()).is_called("node3.old.test"));
}

#[test]
fn an_address_behind_nat_is_not_an_old_one() {
    let behind_nat = healthy().host("node3", |host| host.address = Some("192.168.0.3".to_owned()));
    let behind_nat = behind_nat.on("node3", |facts| facts.system.addresses = vec![[192, 168, 0, 3].into()]);
    assert!(behind_nat.plan(&recover("")).unwrap().is_empty());
}

#[test]
fn a_rebuild_prefers_the_oldest_version_among_equal_logs() {
    let mixed = scene(5, 0, &[Dies(2), Dies(3), Dies(4)]).installed(2, |etcd| etcd.version = Version::new(3, 4, 23));
    assert!(mixed.plan(&recover("node3 node4 node5")).unwrap().summary().contains("rebuild the cluster from node2"));
    let behind = scene(5, 0, &[Stops(1), Writes, Dies(2), Dies(3), Dies(4)]);
    let refusal = behind.installed(2, |etcd| etcd.version = Version::new(3, 4, 23)).plan(&recover("node3 node4 node5"));
    assert!(matches!(refusal, Err(Refusal::VersionMismatch { host, .. }) if host == "node2"));
}
