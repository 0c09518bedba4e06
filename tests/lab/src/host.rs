//! One host, and what a test can do to it from outside.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rustix::process::Signal;

use crate::process::{Finished, run, signal};
use crate::site::{Disks, Kind, SYSTEM_PATH, Site};
use crate::{loopback, machine};

/// What a host has besides Debian, systemd, sshd, and the user `ops` with sudo.
#[derive(Clone, Copy, Debug, Default)]
pub struct Image {
    /// The release in /usr/bin, such as `3.4`.
    pub etcd: Option<&'static str>,
    pub python: bool,
    /// With containers, the host has their runtimes and Kubernetes, and etcd only in an image.
    pub containers: bool,
    /// dnf, zypper, pacman, pip, firewalld, ufw, iptables and locales. Several of them need `python`.
    pub tools: bool,
}

/// A handle on a host. Clones are the same host.
#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub image: Image,
    site: Arc<Site>,
    state: Arc<Mutex<State>>,
}

struct State {
    address: Ipv4Addr,
    /// systemd-nspawn or sshd, while the power is on.
    process: Option<Child>,
    init: Option<u32>,
    variables: BTreeMap<String, String>,
}

pub fn names(hosts: &[Host]) -> Vec<&str> {
    hosts.iter().map(|host| host.name.as_str()).collect()
}

impl Host {
    /// Makes a host that is still powered off.
    pub(crate) fn make(site: &Arc<Site>, name: &str, image: Image) -> Host {
        let address = if site.kind == Kind::Namespaces { site.plug(name) } else { site.next_address() };
        let state = State { address, process: None, init: None, variables: BTreeMap::new() };
        let host = Host { name: name.to_owned(), image, site: Arc::clone(site), state: Arc::new(Mutex::new(state)) };
        match site.kind {
            Kind::Namespaces => machine::make_disk(site, &site.folder.join("hosts").join(name), name, image),
            Kind::Loopback => {
                loopback::make_disk(&host.disk(), image);
                host.set_variable("ansible_port", &loopback::SSH_PORT.to_string());
                host.set_variable("ansible_become", "false");
                host.set_variable("etcd_hosts_file", &host.locate("/etc/hosts"));
                host.set_variable("etcd_run_dir", &host.locate("/run/quorate"));
                host.set_variable("etcd_state_dir", &host.locate("/var/lib/quorate"));
            }
        }
        crate::operator::make_key(&host.path("/etc/ssh/ssh_host_ed25519_key"));
        host
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn disk(&self) -> PathBuf {
        self.site.folder.join("hosts").join(&self.name).join("root")
    }

    pub fn kind(&self) -> Kind {
        self.site.kind
    }

    pub fn address(&self) -> Ipv4Addr {
        self.state().address
    }

    pub fn ssh_port(&self) -> u16 {
        if self.kind() == Kind::Namespaces { 22 } else { loopback::SSH_PORT }
    }

    /// Its Ed25519 host key, as known_hosts has it: the type, a space and the key.
    pub fn public_key(&self) -> String {
        self.read("/etc/ssh/ssh_host_ed25519_key.pub").trim().to_owned()
    }

    /// Sets a variable for this host in the inventories that the lab writes from now on.
    pub fn set_variable(&self, name: &str, value: &str) {
        self.state().variables.insert(name.to_owned(), value.to_owned());
    }

    pub fn inventory_line(&self) -> String {
        let State { address, variables, .. } = &*self.state();
        let more: String = variables.iter().map(|(name, value)| format!(" {name}=\"{value}\"")).collect();
        format!("{} ansible_host={address} private_ipv4={address}{more}\n", self.name)
    }

    /// Boots the host, and returns once sshd listens.
    pub fn power_on(&self) {
        assert!(!self.is_on(), "{} is already on", self.name);
        let (process, init) = match self.kind() {
            Kind::Namespaces => {
                self.set_link("up");
                let (process, init) = machine::boot(&self.site, &self.name, self.image);
                (process, Some(init))
            }
            Kind::Loopback => (loopback::boot(&self.site, &self.disk(), self.address()), None),
        };
        let mut state = self.state();
        (state.process, state.init) = (Some(process), init);
    }

    /// Cuts the power: nothing gets to shut down, and the address falls silent. Unsynced writes survive, except in
    /// [`Lab::lossy`](crate::Lab::lossy).
    pub fn power_off(&self) {
        let Some(mut process) = self.state().process.take() else { return };
        let init = self.state().init.take();
        match init {
            Some(init) => {
                self.set_link("down");
                // A host that halted by itself has given up its process ID.
                if let Ok(None) = process.try_wait() {
                    signal(init, Signal::KILL);
                }
            }
            None => drop(run(self.site.script("kill-daemons").arg(&self.name), b"").assert_code(0)),
        }
        process.wait().expect("the host is our child");
        if self.site.disks == Disks::Lossy {
            machine::lose_unsynced_writes(&self.site, &self.name, self.image);
        }
        if self.image.containers {
            // The network outlives the host, and would go on forwarding published ports to the old containers.
            self.site.flush_rules(&self.name);
        }
    }

    /// As [`Self::power_off`] for a host behind a router, where not even a failed ARP request shows that it is gone.
    pub fn power_off_behind_router(&self) {
        self.power_off();
        self.firewall("drop");
        self.set_link("up");
    }

    pub fn sync(&self) {
        self.sh("sync --file-system /");
    }

    fn set_link(&self, state: &str) {
        self.site.tool(Some(&self.name), &["ip", "link", "set", "eth0", state], "");
    }

    pub fn is_on(&self) -> bool {
        self.state().process.is_some()
    }

    /// Boots the host again if it has shut itself down for a reboot, which a lab host cannot finish alone.
    pub fn finish_reboot(&self) -> bool {
        let has_halted = self.state().process.as_mut().is_some_and(|process| !matches!(process.try_wait(), Ok(None)));
        if has_halted {
            self.power_off();
            self.power_on();
        }
        has_halted
    }

    /// Gives the host a new address. Write the inventory again afterwards.
    pub fn readdress(&self) {
        let address = self.site.next_address();
        if self.kind() == Kind::Namespaces {
            let commands = format!("address flush dev eth0\naddress add {address}/16 dev eth0\n");
            self.site.tool(Some(&self.name), &["ip", "-batch", "-"], &commands);
        }
        self.state().address = address;
    }

    /// Replaces the host's nftables input rules, such as `tcp dport 2380 drop`. An empty text clears them.
    pub fn firewall(&self, rules: &str) {
        assert_eq!(self.kind(), Kind::Namespaces, "only a host in namespaces has a firewall of its own");
        self.site.filter(&self.name, "input", rules);
    }

    /// Leaves no block free on the host's disk. See [`Lab::fillable`](crate::Lab::fillable).
    pub fn fill_disk(&self) {
        machine::resize_disk(&self.site, &self.name, machine::Room::None);
    }

    pub fn free_disk(&self) {
        machine::resize_disk(&self.site, &self.name, machine::Room::Plenty);
    }

    /// Connects from the lab's switch, which reaches every port.
    pub fn connect(&self, port: u16, timeout: Duration) -> io::Result<TcpStream> {
        self.site.connect((self.address(), port).into(), timeout)
    }

    /// What the host's own programs call an absolute path. It differs from `path` only on a loopback host.
    pub fn locate(&self, path: &str) -> String {
        if self.kind() == Kind::Namespaces { path.to_owned() } else { format!("{}{path}", self.disk().display()) }
    }

    /// Where this process finds one of the host's files, until the power next changes.
    /// An absolute symbolic link on the way leads out of the host: prefer `read`, `write` and `sh`.
    pub fn path(&self, path: &str) -> PathBuf {
        let init = self.state().init;
        init.map_or_else(|| self.site.reach(&self.disk()), machine::live_root).join(path.trim_start_matches('/'))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        run(self.command("cat").arg(self.locate(path)), b"").assert_code(0).stdout
    }

    /// Writes a file as root, making its folders. A new file gets mode 0644.
    #[track_caller]
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let script = r#"umask 022; mkdir -p "${1%/*}/"; cat >"$1""#;
        run(self.command("sh").args(["-ec", script, "sh", &self.locate(path)]), content.as_ref()).assert_code(0);
    }

    #[track_caller]
    pub fn write_executable(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write(path, content);
        run(self.command("chmod").args(["755", &self.locate(path)]), b"").assert_code(0);
    }

    /// Copies a file or folder of this machine, or another host's [`path`](Self::path), to `path`. Root owns the copy.
    #[track_caller]
    pub fn copy_in(&self, source: &Path, path: &str) {
        let target = self.path(path);
        fs::create_dir_all(target.parent().expect("not the root")).expect("the host's disk is writable");
        run(Command::new("cp").args(["-rT", "--sparse=always"]).arg(source).arg(target), b"").assert_code(0);
    }

    /// Runs a script under `sh -e` as root, without SSH, and gives its stdout. Panics if it fails.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).assert_code(0).stdout
    }

    pub fn try_sh(&self, script: &str) -> Finished {
        run(self.command("sh").args(["-ec", script]), b"")
    }

    /// A program to run on the host as root. With the power off it runs chrooted on the host's disk.
    pub fn command(&self, program: &str) -> Command {
        let init = self.state().init;
        let mut command = match init {
            Some(init) => {
                let mut command = Command::new("nsenter");
                command.args(["--all", "--target", &init.to_string(), "--"]);
                command
            }
            None if self.kind() == Kind::Loopback => self.site.command(None, &self.disk()),
            None => {
                let mut command = self.site.command(Some(&self.name), &self.site.folder);
                command.arg("chroot").arg(self.disk());
                command
            }
        };
        command.env_clear().env("PATH", SYSTEM_PATH).arg(program);
        command
    }

    pub(crate) fn reap(&self) {
        let mut state = self.state();
        state.init = None;
        if let Some(mut process) = state.process.take() {
            let _ = process.wait();
        }
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Host) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}
