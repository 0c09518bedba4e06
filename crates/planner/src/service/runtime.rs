//! Says where etcd's paths and ports are on the host, and how to run its programs outside the service. Both differ
//! between a binary and an image.

use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use sha2::{Digest, Sha256};

use super::container::{Container, UNREACHABLE, qualified};
use super::host::{GUARD_DROP_IN, GUARD_SCRIPT, absolute};
use super::{FileEdit, GO_ARCH, Service, text};
use crate::member::Url;

impl Service {
    pub(super) fn container(&self) -> Option<&Container> {
        let is_known = self.config.command_line.is_some();
        if is_known { self.config.container() } else { self.live.as_ref()?.config.container() }
    }

    /// The image that etcd runs from. `None` for a binary on the host.
    pub fn image(&self) -> Option<&str> {
        self.container().map(|container| container.image.text())
    }

    /// Whether etcd is in a network of its own, and so cannot listen on the host's addresses.
    pub fn has_own_network(&self) -> bool {
        self.container().is_some_and(|container| container.ports.is_some())
    }

    /// Whether etcd sees an edit of this file of the host at once. A container gets a copy of `/etc/hosts` as it starts.
    pub fn sees(&self, path: &str) -> bool {
        self.path_for_etcd(path).is_ok_and(|inside| inside == path)
    }

    /// The host's path for one from the settings.
    pub fn resolve(&self, path: &str) -> String {
        let path = self.absolute(path);
        let Some(container) = self.container() else { return path };
        let through_process = || self.live.as_ref()?.config.container()?.to_host(&path);
        match container.locate(&path) {
            on_no_volume if on_no_volume.starts_with(UNREACHABLE) => through_process().unwrap_or(on_no_volume),
            on_host => on_host,
        }
    }

    /// A path from the settings, as seen from etcd's working directory.
    pub(super) fn absolute(&self, path: &str) -> String {
        let is_known = self.config.command_line.is_some() && !self.config.directory().contains('\0');
        let live = self.live.as_ref().filter(|_| !is_known);
        absolute(live.map_or(&*self.config, |live| &live.config).directory(), path)
    }

    /// What to write in the settings for a path on the host.
    pub fn path_for_etcd(&self, path: &str) -> Result<String> {
        let Some(container) = self.container() else { return Ok(path.to_owned()) };
        container.to_inside(path).ok_or_else(|| {
            Error::refused(format!("etcd's container does not see {path}")).hint("mount its directory in the container")
        })
    }

    /// The URLs at which the host reaches these listeners.
    pub fn on_host(&self, listeners: Vec<Url>) -> Vec<Url> {
        let Some(container) = self.container() else { return listeners };
        if self.pod().is_some() {
            // Port-forward connects to the pod's loopback address.
            let is_local = |url: &Url| url.is_loopback() || url.address().is_some_and(|ip| ip.is_unspecified());
            let has_local = listeners.iter().any(is_local);
            return listeners.into_iter().filter(|url| !has_local || is_local(url)).collect();
        }
        let address = self.live.as_ref().and_then(|live| live.address);
        listeners.iter().filter_map(|url| container.to_host_url(url, address)).collect()
    }

    /// What to call `etcd`, `etcdctl` or `etcdutl` in [`Self::runtime_script`].
    pub fn program(&self, name: &str) -> String {
        let etcd = self.container().map_or(&*self.binary, |container| container.program.as_deref().unwrap_or("etcd"));
        match etcd.rsplit_once('/') {
            _ if name == "etcd" => etcd.to_owned(),
            Some((directory, _)) => format!("{directory}/{name}"),
            None => name.to_owned(),
        }
    }

    /// Defines `exec_program` and `stop_program`, which scripts/binary.sh describes. For an image it also defines
    /// `pull_image`.
    pub fn runtime_script(&self) -> Script {
        let Some(container) = self.container() else {
            return Script::new().code(GO_ARCH).code(include_str!("scripts/binary.sh"));
        };
        let kubelet = self.static_pod().map(|pod| &pod.kubelet);
        // Several members may share a host.
        let name = format!("quorate-one-off-{}", hex::encode(&Sha256::digest(self.data_dir())[..4]));
        let values = [
            ("engine", &*container.engine),
            ("image", container.image.text()),
            ("full_image", &qualified(container.image.text())),
            ("container", &name),
            ("runtime_socket", kubelet.map_or("", |kubelet| &kubelet.runtime_socket)),
            ("pod_folder", kubelet.map_or("", |kubelet| &kubelet.folder)),
        ];
        Script::new().set_all(&values).code(GO_ARCH).code(include_str!("scripts/image.sh"))
    }

    /// Where a program that comes with etcd is, or would be, on the host.
    pub fn beside_binary(&self, name: &str) -> String {
        let directory = self.binary.rsplit_once('/').map_or("", |(directory, _)| directory);
        if name == "etcd" { self.binary.clone() } else { format!("{directory}/{name}") }
    }

    /// The paths of the settings, the unit and the manifest, whether or not each has a file now.
    pub fn files(&self) -> impl Iterator<Item = String> {
        let guard = self.unit.iter().flat_map(|unit| [GUARD_DROP_IN, GUARD_SCRIPT].map(|name| unit.own_file(name)));
        self.host.files.keys().cloned().chain(guard)
    }

    /// Fetches `image` unless the host has it, and prints what its etcd says of its version.
    pub fn pull_script(&self, image: &str) -> String {
        let script = self.runtime_script().call("pull_image", &[image, &qualified(image)]).or_else("exit");
        script.call("exec_program", &[&*self.program("etcd"), "--version"]).finish()
    }

    /// Makes the next start run another image.
    pub fn set_image(&mut self, image: &str) -> Result<Vec<FileEdit>> {
        let old = self.config.container().map(|container| container.image.clone());
        let Some(old) = old.filter(|old| old.text() != image) else { return Ok(Vec::new()) };
        let changed = self.transact(|service| {
            // Where the tag is a variable of its own, only that is replaced.
            let tags = old.text().rfind(':').filter(|&colon| image.get(..=colon) == old.text().get(..=colon));
            let tags = tags.map(|colon| (old.value.tail(colon + 1), &image[colon + 1..]));
            let parts = tags.into_iter().chain([(old.value.clone(), image)]).filter(|_| text::is_plain(image));
            let candidates = parts.flat_map(|(part, new)| part.spans().into_iter().rev().map(move |span| (span, new)));
            let is_right = |next: &Self| next.image() == Some(image) && next.config.settings == service.config.settings;
            let edited = |from: &Self, (span, new)| {
                let (path, text) = from.replace(&span, new)?;
                from.with_file(&path, &text).ok().filter(is_right)
            };
            let found = candidates.into_iter().find_map(|candidate| edited(service, candidate));
            let in_drop_in = || service.with_image_in_drop_in(image).filter(is_right);
            *service = found.or_else(in_drop_in).ok_or_else(|| {
                let error = Error::refused(format!("found no safe way to change the image to {image}"));
                service.locate(error, old.value.span().as_ref()).hint("do that by hand, and run this again")
            })?;
            Ok(())
        })?;
        image.clone_into(&mut self.binary);
        Ok(changed)
    }

    /// For a vendor's unit that takes its image from a variable, as Flatcar's does.
    fn with_image_in_drop_in(&self, image: &str) -> Option<Self> {
        let (path, text) =
            self.drop_in(&format!("Environment={}", super::quoting::unit_word(&format!("ETCD_IMAGE={image}"))))?;
        self.with_file(&path, &text).ok()
    }
}
