//! The host image, etcd builds and Ansible installations that `scripts/assets.sh` keeps in a cache.

use std::env;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

/// The etcd releases that the lab knows, oldest first.
pub const RELEASES: [&str; 5] = ["3.1", "3.2", "3.3", "3.4", "3.5"];
/// Debian testing's release: 3.5.30, or whatever has followed it there. Unlike the others, it gives its status and its
/// member list only to a user once authentication is on.
pub const NEWEST: &str = "newest";

pub(crate) const KUBERNETES: &str = "v1.34.3";

fn cache() -> PathBuf {
    let path = |name| env::var_os(name).map(PathBuf::from);
    path("QUORATE_LAB_CACHE").unwrap_or_else(|| {
        let caches = path("XDG_CACHE_HOME").or_else(|| path("HOME").map(|home| home.join(".cache")));
        caches.expect("HOME is set").join("quorate-lab")
    })
}

fn made(name: &str) -> Option<PathBuf> {
    cache().join(format!("{name}.made")).exists().then(|| cache().join(name))
}

pub(crate) fn image() -> Option<PathBuf> {
    made("image-1")
}

pub(crate) fn container_image() -> Option<PathBuf> {
    made("containers-1")
}

pub(crate) fn tools_image() -> Option<PathBuf> {
    made("tools-1")
}

/// Whether hosts can have [`Image::tools`](crate::Image::tools). If not, the calling test is left out.
pub fn has_tools() -> bool {
    or_left_out(tools_image(), "the host image with other package managers").is_some()
}

pub(crate) fn archives() -> Option<PathBuf> {
    made("archives-1")
}

pub(crate) fn archive(name: &str) -> PathBuf {
    archives().expect("the images have been packed").join(format!("{name}.tar"))
}

/// Whether hosts can run containers. If not, the calling test is left out.
pub fn has_containers() -> bool {
    or_left_out(container_image().and(archives()), "the container runtimes and their images").is_some()
}

/// The folder with CoreDNS and BusyBox, if hosts can run a StatefulSet. If not, the calling test is left out.
pub(crate) fn for_pods() -> Option<PathBuf> {
    has_containers().then(|| or_left_out(made("pods-1"), "CoreDNS and BusyBox")).flatten()
}

/// The whole version of a release, such as `3.5.16`.
pub fn etcd_version(release: &str) -> String {
    let etcd = etcd_layer(release).expect("that etcd release has been fetched").join("usr/bin/etcd");
    let said = crate::process::run(std::process::Command::new(etcd).arg("--version"), b"").stdout;
    said.split_whitespace().nth(2).expect("etcd gives its version").to_owned()
}

pub(crate) fn etcd_layer(release: &str) -> Option<PathBuf> {
    made(&format!("etcd-{release}"))
}

/// The folder with `etcd` and `etcdctl` of one of [`RELEASES`], or of [`NEWEST`].
pub fn etcd(release: &str) -> Option<PathBuf> {
    or_left_out(etcd_layer(release).map(|layer| layer.join("usr/bin")), &format!("etcd {release}"))
}

/// SeaweedFS's one program, which is an S3 server.
pub fn seaweedfs() -> Option<PathBuf> {
    or_left_out(made("seaweedfs").map(|folder| folder.join("bin/weed")), "SeaweedFS")
}

/// The folder with ansible-core's programs.
pub fn ansible() -> Option<PathBuf> {
    or_left_out(programs("QUORATE_TEST_ANSIBLE", "ansible"), "ansible-core")
}

/// A Python environment with ansible-core and Mitogen, for benchmarks.
pub fn mitogen() -> Option<PathBuf> {
    made("mitogen")
}

/// The folder with Ansible 1.9's programs.
pub fn ansible_1_9() -> Option<PathBuf> {
    or_left_out(programs("QUORATE_TEST_ANSIBLE19", "ansible-1.9"), "Ansible 1.9")
}

fn programs(variable: &str, asset: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).or_else(|| made(asset).map(|folder| folder.join("bin")))
}

fn or_left_out(found: Option<PathBuf>, what: &str) -> Option<PathBuf> {
    if found.is_none() {
        leave_out(&format!("it needs {what}"));
    }
    found
}

pub(crate) fn in_ci() -> bool {
    env::var("CI").is_ok_and(|value| value == "true")
}

/// Notes, for `./dev test` to report, that the calling test cannot run on this machine.
///
/// Panics in CI, and wherever nobody would read the note: a test that did not run must not look like one that passed.
pub fn leave_out(reason: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    assert!(!in_ci(), "CI may leave out no test, but {test} cannot run: {reason}");
    let path = env::var_os("QUORATE_LAB_LEFT_OUT").unwrap_or_else(|| panic!("{reason}; run `./dev test` instead"));
    let mut list = OpenOptions::new().append(true).open(path).expect("the list of tests left out opens");
    list.write_all(format!("{test}: {reason}\n").as_bytes()).expect("the list of tests left out is writable");
}
