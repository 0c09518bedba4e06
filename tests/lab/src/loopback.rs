//! A host where namespaces are not allowed: a folder, and an sshd on a loopback address.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Mutex;

use crate::host::Image;
use crate::process::{run, start_daemon};
use crate::site::Site;
use crate::{assets, wait_until};

pub(crate) const SSH_PORT: u16 = 2222;

/// An address that no other lab on this machine has. A socket on it, open until this process ends, is the claim.
pub(crate) fn reserve_address() -> Ipv4Addr {
    const CLAIM_PORT: u16 = 2221;
    static CLAIMS: Mutex<Vec<TcpListener>> = Mutex::new(Vec::new());
    let mut addresses = (0..=255).flat_map(|high| (1..255).map(move |low| Ipv4Addr::new(127, 80, high, low)));
    let claim = |address| {
        let claim = TcpListener::bind((address, CLAIM_PORT)).ok()?;
        // A kept lab outlives its claims.
        TcpListener::bind((address, SSH_PORT)).ok()?;
        CLAIMS.lock().unwrap().push(claim);
        Some(address)
    };
    addresses.find_map(claim).expect("a free loopback address")
}

pub(crate) fn user() -> String {
    run(Command::new("id").arg("-un"), b"").assert_code(0).stdout.trim().to_owned()
}

pub(crate) fn make_disk(root: &Path, image: Image) {
    for folder in ["etc/ssh", "run", "usr/bin", "var/lib", "var/log"] {
        fs::create_dir_all(root.join(folder)).expect("the lab's folder is writable");
    }
    fs::write(root.join("etc/hosts"), "127.0.0.1 localhost\n").expect("the lab's folder is writable");
    if let Some(release) = image.etcd {
        let programs = assets::etcd(release).expect("that etcd release has been fetched");
        for program in fs::read_dir(programs).expect("the cache is readable").flatten() {
            symlink(program.path(), root.join("usr/bin").join(program.file_name())).expect("the folder is writable");
        }
    }
}

pub(crate) fn boot(site: &Site, root: &Path, address: Ipv4Addr) -> Child {
    let at = root.display();
    let settings = [
        format!("ListenAddress {address}:{SSH_PORT}"),
        format!("HostKey {at}/etc/ssh/ssh_host_ed25519_key"),
        format!("PidFile {at}/run/sshd.pid"),
        format!("AuthorizedKeysFile {}/.ssh/id_ed25519.pub", site.home().display()),
        "AuthenticationMethods publickey\nStrictModes no\nSubsystem sftp internal-sftp\n".to_owned(),
    ];
    let config = root.join("etc/ssh/sshd_config");
    fs::write(&config, settings.join("\n")).expect("the lab's folder is writable");
    // sshd needs this only when it runs as root, and only then can we make it.
    let _ = fs::create_dir_all("/run/sshd");
    let log = root.join("var/log/sshd.log");
    let mut sshd = start_daemon(Command::new("/usr/sbin/sshd").args(["-D", "-e", "-f"]).arg(config), &log);
    wait_until("sshd listens", || {
        assert!(matches!(sshd.try_wait(), Ok(None)), "sshd failed: {}", fs::read_to_string(&log).unwrap_or_default());
        TcpStream::connect((address, SSH_PORT)).is_ok()
    });
    sshd
}
