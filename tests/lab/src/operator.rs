//! The lab as a whole, and the operator's machine in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, fs, thread};

use crate::host::{Host, Image};
use crate::process::{Finished, Running, run};
use crate::site::{Disks, Kind, SYSTEM_PATH, Site, obstacle};
use crate::{Layout, assets, in_parallel, loopback};

/// The operator's network namespace. No host can have this name.
const OPERATOR: &str = "_operator";

/// Hosts on a network with no way out, and an operator's machine that reaches only their port 22.
pub struct Lab {
    site: Arc<Site>,
    hosts: Mutex<Vec<Host>>,
}

impl Lab {
    /// A lab of the best kind that this machine allows, for tests that work on either.
    pub fn any() -> Lab {
        Lab::of(Kind::available())
    }

    pub fn of(kind: Kind) -> Lab {
        Lab::on(Site::raise(kind, Disks::Quick))
    }

    /// A lab in namespaces whose hosts pay for `fsync`, for benchmarks.
    pub fn durable() -> Lab {
        if let Some(reason) = obstacle() {
            panic!("benchmarks need hosts in namespaces, but {reason}");
        }
        Lab::on(Site::raise(Kind::Namespaces, Disks::Durable))
    }

    /// A lab in namespaces for [`Host::fill_disk`].
    pub fn fillable() -> Lab {
        Lab::on(Site::raise(Kind::Namespaces, Disks::Fillable))
    }

    /// A lab in namespaces whose hosts lose their unsynced writes in [`Host::power_off`]. So does a test's own set-up,
    /// unless it is followed by [`Host::sync`].
    pub fn lossy() -> Lab {
        Lab::on(Site::raise(Kind::Namespaces, Disks::Lossy))
    }

    /// What [`require!`](crate::require) calls.
    pub fn in_namespaces(releases: &[&str]) -> Option<Lab> {
        if let Some(reason) = obstacle() {
            assets::leave_out(reason);
            return None;
        }
        releases.iter().all(|release| assets::etcd(release).is_some()).then(|| Lab::of(Kind::Namespaces))
    }

    fn on(site: Site) -> Lab {
        let lab = Lab { site: Arc::new(site), hosts: Mutex::default() };
        fs::create_dir_all(lab.home().join(".ssh")).expect("the lab's folder is writable");
        make_key(&lab.private_key());
        if lab.kind() == Kind::Namespaces {
            lab.site.plug(OPERATOR);
            lab.operator_firewall("oif eth0 tcp dport != 22 reject with tcp reset");
        }
        lab
    }

    pub fn kind(&self) -> Kind {
        self.site.kind
    }

    /// Boots hosts that have neither etcd nor Python.
    pub fn boot(&self, names: &[impl AsRef<str>]) -> Vec<Host> {
        self.boot_image(Image::default(), names)
    }

    /// Boots hosts that have an etcd release in /usr/bin, not yet configured.
    pub fn boot_etcd(&self, release: &'static str, names: &[impl AsRef<str>]) -> Vec<Host> {
        self.boot_image(Image { etcd: Some(release), ..Image::default() }, names)
    }

    /// Boots hosts that have an etcd release in the form that `layout` needs: programs, or an image.
    pub fn boot_for(&self, layout: Layout, release: &'static str, names: &[impl AsRef<str>]) -> Vec<Host> {
        self.boot_image(Image { etcd: Some(release), containers: layout.has_containers(), ..Image::default() }, names)
    }

    pub fn boot_image(&self, image: Image, names: &[impl AsRef<str>]) -> Vec<Host> {
        let hosts: Vec<_> = names.iter().map(|name| Host::make(&self.site, name.as_ref(), image)).collect();
        self.hosts.lock().unwrap().extend(hosts.iter().cloned());
        for batch in hosts.chunks(12) {
            in_parallel(batch, Host::power_on);
        }
        hosts
    }

    /// The operator's home and working directory. It has the same path in this process and on the operator's machine.
    pub fn home(&self) -> PathBuf {
        self.site.home()
    }

    /// The key that every host accepts for [`user`](Self::user).
    pub fn private_key(&self) -> PathBuf {
        self.home().join(".ssh/id_ed25519")
    }

    pub fn user(&self) -> String {
        if self.kind() == Kind::Namespaces { "ops".to_owned() } else { loopback::user() }
    }

    /// Writes a file in the operator's home, making its folders.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(path);
        fs::create_dir_all(path.parent().expect("below the home")).expect("the home is writable");
        fs::write(&path, content).expect("the home is writable");
        path
    }

    /// Writes the INI file `inventory`, which ends in an `[all:vars]` section, and `.ssh/known_hosts`.
    pub fn write_inventory(&self, groups: &[(&str, &[Host])]) -> PathBuf {
        let mut text = String::new();
        for (group, hosts) in groups {
            text += &format!("[{group}]\n{}\n", hosts.iter().map(Host::inventory_line).collect::<String>());
        }
        text += &format!("[all:vars]\nansible_user={}\n", self.user());
        text += &format!("ansible_ssh_private_key_file={}\n", self.private_key().display());
        text += &format!("ansible_ssh_common_args='-o UserKnownHostsFile={}'\n", self.write_known_hosts().display());
        self.write("inventory", text)
    }

    /// Writes `.ssh/known_hosts`, with every host under its present address.
    pub fn write_known_hosts(&self) -> PathBuf {
        let line = |host: &Host| match host.ssh_port() {
            22 => format!("{} {}\n", host.address(), host.public_key()),
            port => format!("[{}]:{port} {}\n", host.address(), host.public_key()),
        };
        self.write(".ssh/known_hosts", self.hosts.lock().unwrap().iter().map(line).collect::<String>())
    }

    /// A program to run on the operator's machine, in its home, with a clean environment.
    /// Give it to [`Running::start`], or run it as any other.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.site.command(Some(OPERATOR), &self.home());
        command.env_clear().env("HOME", self.home()).env("PATH", SYSTEM_PATH).env("LANG", "C.UTF-8").arg(program);
        command
    }

    /// Runs a program, such as `ssh` or Ansible's, on the operator's machine.
    pub fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Finished {
        run(self.command(program).args(arguments), b"")
    }

    /// quorate on the operator's machine, with `-i inventory` if the home has that file and `arguments` have no `-i`.
    pub fn quorate_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(Lab::quorate_binary());
        if !arguments.contains(&"-i") && self.home().join("inventory").exists() {
            command.args(["-i", "inventory"]);
        }
        command.args(arguments);
        command
    }

    pub fn quorate(&self, arguments: &[&str]) -> Finished {
        self.start_quorate(arguments).wait()
    }

    pub fn start_quorate(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.quorate_command(arguments), b"")
    }

    /// The program that `QUORATE_LAB_BINARY` names, or else the one built beside this test or example.
    pub fn quorate_binary() -> PathBuf {
        env::var_os("QUORATE_LAB_BINARY").map(PathBuf::from).unwrap_or_else(|| {
            let this = env::current_exe().expect("this program has a path");
            this.ancestors().nth(2).expect("it is in cargo's target folder").join("quorate")
        })
    }

    /// Replaces the operator's nftables output rules, which at first allow only port 22.
    pub fn operator_firewall(&self, rules: &str) {
        self.site.filter(OPERATOR, "output", rules);
    }

    /// Moves the calling thread, and the threads it starts from now on, onto the operator's network.
    pub fn enter_operator_network(&self) {
        self.site.enter(Some(OPERATOR)).expect("the lab is up");
    }

    /// Leaves the lab up when this process ends, for `./dev shell` to enter and `./dev down` to remove.
    pub fn keep(self) {
        self.site.keep();
        self.hosts.lock().unwrap().clear();
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let hosts = std::mem::take(self.hosts.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner()));
        if thread::panicking() {
            for host in hosts.iter().filter(|host| host.image.etcd.is_some() && host.is_on()) {
                let log = crate::etcd::log(host);
                let lines: Vec<_> = log.lines().map(|line| line.chars().take(300).collect::<String>()).collect();
                eprintln!("--- etcd on {}\n{}", host.name, lines[lines.len().saturating_sub(8)..].join("\n"));
            }
        }
        self.site.tear_down();
        hosts.iter().for_each(Host::reap);
    }
}

pub(crate) fn make_key(path: &Path) {
    run(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(path), b"")
        .assert_code(0);
}
