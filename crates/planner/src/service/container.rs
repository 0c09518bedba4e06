//! Describes the container that etcd runs in, and translates its paths and ports to the host's.

use std::net::{IpAddr, Ipv4Addr};

use super::host::absolute;
use super::syntax::Word;
use crate::member::Url;
use crate::version::Version;

/// Stands before a container's path that cannot be reached from the host. No process has this ID, so nothing is there.
pub const UNREACHABLE: &str = "/proc/0/root";

/// How an image is run.
#[derive(Clone, Debug, Default)]
pub struct Container {
    /// The program that runs it, such as `/usr/bin/docker`. Empty where that is up to the kubelet, or is not known.
    pub engine: String,
    pub image: Word,
    pub name: Option<String>,
    /// The path of etcd in the image, if the command names it.
    pub program: Option<String>,
    pub mounts: Vec<Mount>,
    /// `None` on the host's network.
    pub ports: Option<Vec<PublishedPort>>,
    /// The user and group IDs, if they are given as numbers. A name means nothing outside the image.
    pub user: Option<(u32, u32)>,
    /// Whether the image is named in a `run` command, so that `-e NAME=value` can be written before it.
    pub takes_options: bool,
}

/// A file or directory of the host that the container sees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub on_host: String,
    pub inside: String,
}

/// A port of the container that the host forwards to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublishedPort {
    pub address: Option<IpAddr>,
    pub on_host: u16,
    pub inside: u16,
}

impl Mount {
    pub fn new(on_host: &str, inside: &str) -> Self {
        Self { on_host: absolute("/", on_host), inside: absolute("/", inside) }
    }
}

impl Container {
    /// The container of a live process, whose files can be reached through `/proc` whatever is mounted.
    pub fn of_process(pid: u32) -> Self {
        Self { mounts: vec![Mount::new(&format!("/proc/{pid}/root"), "/")], ..Self::default() }
    }

    /// The host's path for one in the container. `None` if it is on no volume.
    pub fn to_host(&self, path: &str) -> Option<String> {
        let below = self.mounts.iter().filter_map(|mount| Some((mount, below(path, &mount.inside)?)));
        below.max_by_key(|(mount, _)| mount.inside.len()).map(|(mount, rest)| absolute(&mount.on_host, rest))
    }

    /// As [`Self::to_host`], but never the host's own file of that name.
    pub fn locate(&self, path: &str) -> String {
        self.to_host(path).unwrap_or_else(|| format!("{UNREACHABLE}{path}"))
    }

    /// The container's path for one on the host. `None` if the container does not see it.
    pub fn to_inside(&self, path: &str) -> Option<String> {
        let mut candidates =
            self.mounts.iter().filter_map(|mount| Some(absolute(&mount.inside, below(path, &mount.on_host)?)));
        candidates.find(|inside| self.to_host(inside).as_deref() == Some(path))
    }

    /// Where the host reaches a listener of the container. `address` is the container's own, if it runs.
    pub fn to_host_url(&self, listener: &Url, address: Option<IpAddr>) -> Option<Url> {
        let Some(ports) = &self.ports else { return Some(listener.clone()) };
        match ports.iter().find(|port| port.inside == listener.port) {
            _ if listener.is_loopback() => None,
            Some(port) => {
                let host = port.address.filter(|address| !address.is_unspecified());
                Some(Url { port: port.on_host, ..listener.with_host(host.unwrap_or(Ipv4Addr::LOCALHOST.into())) })
            }
            None => Some(listener.with_host(address?)),
        }
    }

    /// Whether the two differ at most in their image.
    pub fn is_run_as(&self, other: &Self) -> bool {
        let how = |Self { engine, name, program, mounts, ports, user, .. }: &Self| {
            (engine.clone(), name.clone(), program.clone(), mounts.clone(), ports.clone(), *user)
        };
        how(self) == how(other)
    }

    /// Reads `UID` or `UID:GID`.
    pub fn parse_user(text: &str) -> Option<(u32, u32)> {
        let (user, group) = text.split_once(':').unwrap_or((text, "0"));
        Some((user.parse().ok()?, group.parse().unwrap_or(0)))
    }
}

fn below<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_start_matches('/'))
}

/// The version in an image's tag, as in `registry.k8s.io/etcd:3.5.16-0@sha256:...`. A site may number its
/// images in a way of its own, so only etcd's own major versions count.
pub fn version_of_image(image: &str) -> Option<Version> {
    image.split('@').next()?.rsplit_once(':')?.1.parse().ok().filter(|version: &Version| matches!(version.major, 2 | 3))
}

/// The name under which containerd keeps an image, which has the parts that docker lets one leave out.
pub fn qualified(image: &str) -> String {
    let registry = match image.split_once('/') {
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => "",
        Some(_) => "docker.io/",
        None => "docker.io/library/",
    };
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
    let (repository, tag) = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
    match digest {
        Some(digest) => format!("{registry}{repository}@{digest}"),
        None => format!("{registry}{repository}:{tag}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_mount_decides_a_path() {
        let mounts = vec![Mount::new("/mnt/wal", "/data/wal/"), Mount::new("/srv/etcd", "/data")];
        let container = Container { mounts, ..Container::default() };
        let on_host = ["/data", "/data/wal/0", "/database"].map(|path| container.to_host(path));
        assert_eq!(on_host, [Some("/srv/etcd".into()), Some("/mnt/wal/0".into()), None]);
        let inside = ["/srv/etcd/a", "/srv/etcd/wal", "/etc"].map(|path| container.to_inside(path));
        assert_eq!(inside, [Some("/data/a".into()), None, None]);
    }

    #[test]
    fn reads_image_names() {
        assert_eq!(version_of_image("host:5000/etcd:3.5.16-0@sha256:ab"), Some(Version::new(3, 5, 16)));
        assert_eq!(version_of_image("host:5000/etcd"), None);
        assert_eq!(version_of_image("site/etcd:1.4.0"), None);
        assert_eq!(qualified("etcd"), "docker.io/library/etcd:latest");
        assert_eq!(qualified("site/etcd:1"), "docker.io/site/etcd:1");
        assert_eq!(qualified("host:5000/etcd:1@sha256:ab"), "host:5000/etcd@sha256:ab");
    }
}
