//! `./dev demo`: two new workers have founded a cluster of their own, and quorate joins them to the real one.

use std::env;
use std::process::ExitCode;

use lab::{Cluster, Kind, Lab, Layout, Scene};

/// Each command, and the exit code that it should give.
const COMMANDS: [(&str, i32); 4] =
    [("doctor", 4), ("add worker-001 worker-002 --dry-run", 0), ("add worker-001 worker-002 --yes", 0), ("status", 0)];

fn main() -> ExitCode {
    let lab = Lab::any();
    let layout = if lab.kind() == Kind::Namespaces {
        Layout::Mantl
    } else {
        println!("Namespaces are not allowed here, so the hosts are on loopback addresses, without systemd.");
        Layout::Commands
    };
    println!("Raising three control hosts that run etcd, and two workers that were provisioned later...");
    let scene = Scene::with_strays(lab, Cluster::new(layout), "3.4", 2);
    let log = scene.cluster.log(&scene.others[0]);
    let symptom = log.lines().find(|line| line.to_lowercase().contains("cluster id mismatch")).unwrap_or_default();
    println!("The workers have founded a cluster of their own. worker-001 logs:\n\n    {symptom}");
    scene.settle();

    let ledger = scene.cluster.ledger(&scene.members);
    for (line, expected) in COMMANDS {
        println!("\n$ quorate -i inventory {line}");
        let mut command = scene.lab.quorate_command(&line.split(' ').collect::<Vec<_>>());
        command.envs(env::vars().filter(|(name, _)| ["TERM", "NO_COLOR"].contains(&name.as_str())));
        if command.status().expect("quorate starts").code() != Some(expected) {
            eprintln!("\nThat should have exited {expected}.");
            return ExitCode::FAILURE;
        }
    }
    let writes = ledger.close();
    scene.assert_whole(&scene.hosts(), &writes.keys);
    println!(
        "\nA client wrote throughout. All five members hold its {} writes, and its longest wait was {:.2} s.",
        writes.keys.len(),
        writes.longest_gap.as_secs_f64()
    );

    if env::args().any(|argument| argument == "--keep") {
        let host = &scene.others[0];
        let (port, user, address) = (host.ssh_port(), scene.lab.user(), host.address());
        println!(
            "\nThe lab is still up. `./dev shell` opens the operator's machine, and `./dev down` removes the lab."
        );
        println!("There, try `quorate -i inventory status`, or log in to {}:\n", host.name);
        println!("    ssh -i .ssh/id_ed25519 -o UserKnownHostsFile=.ssh/known_hosts -p {port} {user}@{address}");
        scene.lab.keep();
    }
    ExitCode::SUCCESS
}
