//! `./dev bench playbook [HOSTS...]`: a converged playbook under quorate, Ansible and Mitogen, on the same hosts.
//!
//! Ansible has pipelining, and every runner a fork for each host. Each run makes its own connections.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use lab::{Image, Lab, Running, assets, bench};

const DELAY: Duration = Duration::from_millis(50);

fn main() {
    let python = assets::mitogen().expect("./dev bench playbook fetches Ansible and Mitogen");
    println!("hosts  round trip  quorate  Ansible          Mitogen");
    for (index, size) in bench::sizes(&[1, 10, 100]).into_iter().enumerate() {
        let lab = Lab::durable();
        let hosts = lab.boot_image(Image { python: true, ..Image::default() }, &bench::host_names(size));
        hosts.iter().for_each(|host| host.write("/etc/hosts", format!("127.0.0.1 localhost {}\n", host.name)));
        lab.write_inventory(&[("fleet", &hosts)]);
        lab.write("site.yml", include_str!("../../bench/playbook.yml"));
        lab.quorate(&["playbook", "site.yml", "-T", "120"]).assert_code(0);
        race(&lab, &python, size, Duration::ZERO);
        // The fewer the hosts, the more it is the link that is measured, and not the cores.
        if index == 0 {
            hosts.iter().for_each(|host| lab.delay(host, DELAY));
            lab.write_inventory(&[("fleet", &hosts)]);
            race(&lab, &python, size, DELAY);
        }
    }
}

fn race(lab: &Lab, python: &Path, size: usize, delay: Duration) {
    let ansible = |strategy: &str, run: usize| {
        let mut command = lab.command(python.join("bin/ansible-playbook"));
        command.env("ANSIBLE_PIPELINING", "1").env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3");
        command.env("ANSIBLE_STRATEGY", strategy).env("ANSIBLE_STRATEGY_PLUGINS", strategies(python));
        command.env("ANSIBLE_SSH_CONTROL_PATH_DIR", format!("~/cp{}-{run}", delay.as_millis()));
        command.args(["-i", "inventory"]);
        command
    };
    // The runners take turns, so that a slow spell of the machine falls on all of them.
    let round = |run| {
        [lab.quorate_command(&["playbook"]), ansible("linear", run), ansible("mitogen_linear", run)]
            .map(|command| time(command, size))
    };
    let rounds: Vec<_> = (0..3).map(round).collect();
    let [ours, plain, mitogen] =
        [0, 1, 2].map(|runner| bench::median(&rounds.iter().map(|round| round[runner]).collect::<Vec<_>>()));
    let [plain, mitogen] = [plain, mitogen].map(|took| format!("{took:6.1} s ({:4.1}x)", took / ours));
    println!("{size:5}  {:7} ms  {ours:5.2} s  {plain}  {mitogen}", delay.as_millis());
}

fn strategies(python: &Path) -> PathBuf {
    let library = fs::read_dir(python.join("lib")).into_iter().flatten().flatten().next().expect("it has packages");
    library.path().join("site-packages/ansible_mitogen/plugins/strategy")
}

fn time(mut command: Command, size: usize) -> Duration {
    command.args(["site.yml", "-T", "120", "-f", &size.to_string()]);
    let run = Running::start(&mut command, b"").wait().assert_code(0);
    assert_eq!(run.stdout.matches("changed=0 ").count(), size, "the runners disagree: {run}");
    run.took
}
