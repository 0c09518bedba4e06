//! The ground a lab stands on: its folder, its namespaces and its addresses.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{env, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::assets;
use crate::process::{children, run};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/site.sh");
const FOLDER_PREFIX: &str = "quorate-lab-";
/// Present while a lab belongs to a process, which holds a lock on the folder.
const OWNED: &str = "owned";
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Each host has its own file system, systemd and network.
    Namespaces,
    /// Each host is a folder, with sshd and etcd on a loopback address.
    Loopback,
}

impl Kind {
    /// The best that this machine allows, unless `QUORATE_LAB=loopback` asks for less.
    pub fn available() -> Kind {
        match obstacle() {
            None => Kind::Namespaces,
            Some(reason) if assets::in_ci() => panic!("CI must run the lab in namespaces, but {reason}"),
            Some(_) => Kind::Loopback,
        }
    }
}

/// Why this machine cannot run hosts in namespaces.
pub(crate) fn obstacle() -> Option<&'static str> {
    static OBSTACLE: OnceLock<Option<String>> = OnceLock::new();
    let find = || {
        if env::var("QUORATE_LAB").is_ok_and(|kind| kind == "loopback") {
            return Some("QUORATE_LAB asks for loopback".to_owned());
        }
        let probe = run(Command::new("sh").args([SCRIPT, "probe"]).env("PATH", SYSTEM_PATH), b"");
        if probe.code != Some(0) {
            return Some(format!("namespaces are not allowed ({})", probe.stderr.trim()));
        }
        assets::image().is_none().then(|| "the host image has not been made".to_owned())
    };
    OBSTACLE.get_or_init(find).as_deref()
}

/// What the hosts' disks are made of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Disks {
    /// `fsync` does nothing.
    Quick,
    /// `fsync` reaches the disk. Only benchmarks need to pay for that.
    Durable,
    /// Each is a file system of its own, in memory, so it can be made full.
    Fillable,
    /// Each is an ext4 image, which loses in a power cut what was not synced.
    Lossy,
}

pub(crate) struct Site {
    pub kind: Kind,
    pub folder: PathBuf,
    pub disks: Disks,
    holder: Mutex<Option<Child>>,
    /// The first process in the lab's namespaces.
    init: Option<u32>,
    serial: AtomicU32,
    _lock: File,
}

impl Site {
    pub fn raise(kind: Kind, disks: Disks) -> Site {
        sweep_abandoned();
        let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir().expect("a folder for the lab").keep();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).expect("the lab's folder is ours");
        let lock = File::open(&folder).expect("the lab's folder opens");
        lock.lock().expect("the lab's folder locks");
        fs::write(folder.join(OWNED), "").expect("the lab's folder is writable");
        fs::create_dir(folder.join("hosts")).expect("the lab's folder is writable");

        let mut holder = Command::new("sh")
            .args([SCRIPT, "hold"])
            .arg(&folder)
            .arg(if kind == Kind::Namespaces { "namespaces" } else { "loopback" })
            .env("PATH", SYSTEM_PATH)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.join("holder.log")).expect("the lab's folder is writable"))
            // Out of reach of the signals that a terminal or a test runner sends to the test's group.
            .process_group(0)
            .spawn()
            .expect("sh starts");
        let mut greeting = String::new();
        BufReader::new(holder.stdout.take().expect("piped")).read_line(&mut greeting).expect("the holder's pipe reads");
        assert_eq!(greeting, "ready\n", "the lab's namespaces could not be made");
        let init = (kind == Kind::Namespaces).then(|| children(children(holder.id())[0])[0]);
        Site { kind, folder, disks, holder: Mutex::new(Some(holder)), init, serial: AtomicU32::new(2), _lock: lock }
    }

    pub fn tear_down(&self) {
        if let Some(mut holder) = self.holder.lock().unwrap().take() {
            // Waiting closes its stdin, which is its cue.
            let _ = holder.wait();
        }
    }

    /// Lets the lab outlive this process, until `site.sh release`.
    pub fn keep(&self) {
        run(Command::new("mkfifo").arg(self.folder.join("release")), b"").assert_code(0);
        if let Some(init) = self.init {
            fs::write(self.folder.join("init"), init.to_string()).expect("the lab's folder is writable");
        }
        fs::remove_file(self.folder.join(OWNED)).expect("the lab is still owned");
        let holder = self.holder.lock().unwrap().take();
        holder
            .and_then(|holder| holder.stdin)
            .expect("the lab is up")
            .write_all(b"keep\n")
            .expect("the holder listens");
    }

    /// A command that runs inside the lab, and so ends with it: on the switch, or in the named network namespace.
    pub fn command(&self, network: Option<&str>, directory: &Path) -> Command {
        let Some(init) = self.init else {
            let mut command = Command::new("env");
            command.current_dir(directory);
            return command;
        };
        let mut command = Command::new("nsenter");
        command.args(["--target", &init.to_string(), "--mount", "--pid"]);
        command.arg(format!("--net={}", self.network(network).display()));
        command.arg(format!("--wd={}", self.reach(directory).display())).arg("--");
        command
    }

    /// One of the commands of `scripts/site.sh`.
    pub fn script(&self, name: &str) -> Command {
        let mut command = self.command(None, &self.folder);
        command.env_clear().env("PATH", SYSTEM_PATH).args(["sh", SCRIPT, name]).arg(&self.folder);
        command
    }

    /// Runs a tool such as `ip` or `mount` inside the lab.
    #[track_caller]
    pub fn tool(&self, network: Option<&str>, words: &[&str], input: &str) {
        run(self.command(network, &self.folder).env("PATH", SYSTEM_PATH).args(words), input.as_bytes()).assert_code(0);
    }

    /// How this process can name a path among the lab's own mounts.
    pub fn reach(&self, path: &Path) -> PathBuf {
        self.init.map_or_else(|| path.to_owned(), |init| format!("/proc/{init}/root{}", path.display()).into())
    }

    fn network(&self, name: Option<&str>) -> PathBuf {
        match name {
            Some(name) => self.reach(&Path::new("/run/netns").join(name)),
            None => format!("/proc/{}/ns/net", self.init.expect("a lab in namespaces")).into(),
        }
    }

    /// Moves the calling thread into one of the lab's networks.
    pub fn enter(&self, network: Option<&str>) -> io::Result<()> {
        if self.kind == Kind::Namespaces {
            move_into_link_name_space(File::open(self.network(network))?.as_fd(), Some(LinkNameSpaceType::Network))?;
        }
        Ok(())
    }

    /// Connects from the switch. A socket stays in the namespace where it was made, so a passing thread makes it.
    pub fn connect(&self, address: SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
        let connect = || self.enter(None).and_then(|()| TcpStream::connect_timeout(&address, timeout));
        thread::scope(|scope| scope.spawn(connect).join().expect("connecting does not panic"))
    }

    /// A number that this lab has not given out before.
    pub fn next_serial(&self) -> u32 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    pub fn next_address(&self) -> Ipv4Addr {
        match self.kind {
            Kind::Namespaces => Ipv4Addr::from_bits(Ipv4Addr::new(10, 80, 0, 0).to_bits() + self.next_serial()),
            Kind::Loopback => crate::loopback::reserve_address(),
        }
    }

    /// Makes a network namespace on the switch, and gives its address.
    pub fn plug(&self, name: &str) -> Ipv4Addr {
        let address = self.next_address();
        let link = format!("port{}", address.to_bits() & 0xffff);
        run(self.script("plug").args([name, &link, &address.to_string()]), b"").assert_code(0);
        address
    }

    /// Replaces a network namespace's firewall with nftables rules on one hook.
    pub fn filter(&self, network: &str, hook: &str, rules: &str) {
        let chain = format!("chain lab {{\ntype filter hook {hook} priority 0\n{rules}\n}}");
        // Only our table is replaced, since a container engine keeps its published ports in others.
        let script = format!("table inet lab\ndelete table inet lab\ntable inet lab {{\n{chain}\n}}\n");
        self.tool(Some(network), &["nft", "-f", "-"], &script);
    }

    /// Drops every rule, as a reboot does. The network's namespace outlives its host.
    pub fn flush_rules(&self, network: &str) {
        self.tool(Some(network), &["nft", "-f", "-"], "flush ruleset\n");
    }

    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }
}

/// Removes the labs whose holders were killed along with their tests.
fn sweep_abandoned() {
    for entry in fs::read_dir(env::temp_dir()).into_iter().flatten().flatten() {
        let folder = entry.path();
        if entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && folder.join(OWNED).exists()
            && let Ok(lock) = File::open(&folder)
            && lock.try_lock().is_ok()
        {
            run(Command::new("sh").args([SCRIPT, "sweep"]).arg(&folder), b"");
        }
    }
}
