//! `config`, and the commands for single members.

use lab::assets::NEWEST;

use crate::support::*;
use crate::watch::{hosts_at, kill_at, leader};

#[test]
fn a_setting_is_checked_changed_rolled_back_and_unset() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let (hosts, file) = (&scene.members, scene.cluster.layout.settings_file());
    without_change(&scene, "config set max-wal=9 --yes", BAD_INPUT).assert_says("did you mean max-wals?");
    without_change(&scene, "config set max-wals=many --yes", BAD_INPUT).assert_says("does not take that value");
    without_change(&scene, "config unset max-wal --yes", BAD_INPUT);

    scene.succeed("config set ETCD_MAX_WALS=9 --host node2 --yes");
    assert_eq!(scene.findings(DONE), ["settings-differ".to_owned()].into());
    assert_eq!(scene.succeed("config diff --json").json()["differing"]["max-wals"]["node2"], "9");
    scene.succeed("config show max-wals").assert_says(file).assert_says("max-wals=9");

    // etcd takes this as a flag, and exits when it starts with it.
    let (settings, processes) = (hosts.iter().map(|host| host.read(file)).collect::<Vec<_>>(), pids(&scene, hosts));
    scene.quorate("config set auth-token=none-such --yes").assert_code(FAILED).assert_says("that was rolled back");
    assert_eq!(hosts.iter().map(|host| host.read(file)).collect::<Vec<_>>(), settings);
    assert_eq!(pids(&scene, hosts).iter().filter(|pid| processes.contains(pid)).count(), 2);

    kill_at(&scene, "config unset max-wals --yes", "chown");
    assert_eq!(hosts_at(&scene.succeed("config unset max-wals --yes"), "stop"), ["node2"]);
    assert_eq!(scene.findings(DONE), [].into());

    for host in &hosts[..2] {
        scene.succeed(&format!("move-leader {} --yes", host.name));
        assert_eq!(leader(&scene, hosts).name, host.name);
    }
    scene.quorate("reboot node3 --command false --yes").assert_code(FAILED).assert_says("was not rebooted");
    scene.cluster.wait_until_serving(hosts);
    scene.cluster.stop(&hosts[1..2]);
    without_change(&scene, "reboot node1 --yes", REFUSED).assert_says("no quorum");
    scene.succeed("restart node2 --yes");
    scene.assert_whole(hosts, &[]);
}

#[test]
fn a_canary_goes_down_a_patch_and_the_snapshot_from_before_stays() {
    let scene = spares!(Debian, NEWEST, 3 + 0);
    let Some(older) = lab::assets::etcd("3.5").map(|folder| folder.join("etcd").display().to_string()) else { return };
    without_change(&scene, &format!("downgrade {older} --sha256 0ddba11 --yes"), BAD_INPUT).assert_says("SHA-256");
    let sum = scene.lab.run("sha256sum", &[&older]).stdout[..64].to_owned();
    assert_eq!(hosts_at(&scene.succeed(&format!("downgrade {older} --sha256 {sum} --canary --yes")), "stop").len(), 1);
    for host in &scene.members {
        host.sh("mkdir -p /var/lib/quorate/backups; cd /var/lib/quorate/backups; for n in 1 2 3 4 5 6; do : >auto-3$n.db; done");
    }
    assert_eq!(hosts_at(&scene.succeed(&format!("downgrade {older} --yes")), "stop").len(), 2);
    scene.succeed("snapshot list").assert_says("before-leaving-");
    scene.assert_whole(&scene.members, &[]);
}
