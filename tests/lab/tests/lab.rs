//! The lab's own promises. Other tests prove nothing unless these hold.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use lab::{Cluster, Image, Kind, Lab, Layout, Running};

fn ssh(lab: &Lab, host: &lab::Host, script: &str) -> lab::Finished {
    let known_hosts = format!("UserKnownHostsFile={}", lab.write_known_hosts().display());
    let (key, port) = (lab.private_key().display().to_string(), host.ssh_port().to_string());
    let login = format!("{}@{}", lab.user(), host.address());
    lab.run("ssh", &["-F", "none", "-o", "BatchMode=yes", "-o", &known_hosts, "-i", &key, "-p", &port, &login, script])
}

#[test]
fn hosts_are_separate_machines_and_go_with_the_lab() {
    let lab = lab::require!();
    let bare = lab.boot(&["bare"]).remove(0);
    let other = lab.boot_image(Image { python: true, ..Image::default() }, &["other"]).remove(0);
    assert_eq!(ssh(&lab, &bare, "hostname; sudo id -u; command -v python3").stdout, "bare\n0\n");
    assert_eq!(
        other.sh("python3 -c 'print(1)'; ip route show default; ls /sys/class/net | grep -e eth -e port"),
        "1\neth0\n"
    );

    bare.write("/srv/kept", "on disk");
    bare.write("/run/lost", "in memory");
    bare.power_off();
    assert!(bare.connect(22, Duration::from_millis(200)).is_err());
    assert_eq!(bare.read("/srv/kept"), "on disk");
    bare.readdress();
    bare.power_on();
    assert!(!bare.exists("/run/lost") && !other.exists("/srv/kept"));
    ssh(&lab, &bare, "true").assert_code(0);
    bare.firewall("tcp dport 22 reject");
    ssh(&lab, &bare, "true").assert_code(255);

    let (folder, root) = (lab.home().parent().unwrap().to_owned(), other.path("/"));
    drop(lab);
    assert!(!folder.exists() && !root.exists());
    for cgroups in ["/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"] {
        assert!(!Path::new(cgroups).join(folder.file_name().unwrap()).exists());
    }
}

#[test]
fn every_layout_runs_etcd_out_of_the_operators_reach() {
    let lab = lab::require!("3.1", "3.2", "3.3", "3.4", "3.5");
    let releases = ["3.1", "3.4", "3.3", "3.2", "3.5", "3.5"];
    let cases: Vec<_> = Layout::ALL.into_iter().zip(releases).collect();
    lab::in_parallel(&cases, |&(layout, release)| {
        let hosts = lab.boot_etcd(release, &[format!("{layout:?}").to_lowercase()]);
        let cluster = if layout == Layout::Yaml { Cluster::new(layout).with_tls() } else { Cluster::new(layout) };
        cluster.found(&hosts);
        let writes = cluster.ledger(&hosts).close();
        lab::wait_for("a v2 key is written", || cluster.client(&hosts[0]).put_v2("a/b", "c d"));
        cluster.assert_survives_power_cut(&hosts, &writes.keys);
        assert_eq!(cluster.client(&hosts[0]).get_v2("a/b").unwrap(), "c d");
        lab.run("bash", &["-c", &format!(": </dev/tcp/{}/2379", hosts[0].address())]).assert_says("refused");
    });
}

#[test]
fn loopback_hosts_run_sshd_and_etcd() {
    let lab = Lab::of(Kind::Loopback);
    let hosts = lab.boot_etcd("3.5", &["node1", "node2"]);
    let cluster = Cluster::new(Layout::Commands);
    cluster.found(&hosts);
    assert_eq!(ssh(&lab, &hosts[0], "echo in").assert_code(0).stdout, "in\n");
    cluster.assert_survives_power_cut(&hosts, &cluster.ledger(&hosts).close().keys);

    let pid = cluster.pid(&hosts[0]);
    drop(lab);
    lab::wait_until("etcd is gone", || std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty());
}

#[test]
fn a_lab_goes_when_its_test_is_killed() {
    const VICTIM: &str = "QUORATE_LAB_VICTIM";
    let lab = lab::require!();
    if std::env::var_os(VICTIM).is_some() {
        let host = lab.boot(&["doomed"]).remove(0);
        eprintln!("{}\n{}", lab.home().parent().unwrap().display(), host.path("/").display());
        loop {
            std::thread::park();
        }
    }

    let mut this_test = Command::new(std::env::current_exe().unwrap());
    this_test.args(["--exact", "--nocapture", "a_lab_goes_when_its_test_is_killed"]).env(VICTIM, "yes");
    let mut victim = Running::start(&mut this_test, b"");
    let traces = [(); 2].map(|()| victim.wait_for_line(|line| line.starts_with('/')).unwrap());
    assert!(traces.iter().all(|path| Path::new(path).exists()));
    victim.kill();
    lab::wait_until("the lab is gone", || !traces.iter().any(|path| Path::new(path).exists()));
    assert!(lab.private_key().exists(), "another lab went with it");
}
