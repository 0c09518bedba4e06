//! Finds etcd among the kubelet's static pods, and makes a new host's manifest from a member's.
//!
//! The kubelet restarts a pod whenever its manifest changes. So quorate stops etcd by moving the manifest out of the
//! kubelet's folder, edits it only while it is out, and starts etcd by moving it back.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};

use super::config::EtcdConfig;
use super::host::{Host, file_name, property};
use super::syntax::Word;
use super::syntax::document::Node;
use super::{Overrides, RunState, Service, Supervisor, manifest, text};
use crate::member::Url;

const USUAL_FILE: &str = "etcd.yaml";
/// kubeadm finds the members by this.
const CLIENT_URLS_ANNOTATION: &str = "kubeadm.kubernetes.io/etcd.advertise-client-urls";
const SETTINGS_WITH_URLS: [&str; 6] = [
    "advertise-client-urls",
    "initial-advertise-peer-urls",
    "listen-client-urls",
    "listen-client-http-urls",
    "listen-metrics-urls",
    "listen-peer-urls",
];

/// A host's kubelet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kubelet {
    /// False if only its directories are there.
    pub is_installed: bool,
    pub is_running: bool,
    pub unit: String,
    pub node_name: String,
    /// From `--node-ip`.
    pub address: Option<String>,
    /// The socket of its container runtime, or empty for the usual one.
    pub runtime_socket: String,
    /// Where it reads static pods from.
    pub folder: String,
    /// Where quorate keeps the manifest of a stopped pod.
    pub stopped_folder: String,
    /// The files in both folders that mention etcd.
    pub manifests: Vec<String>,
}

/// The static pod that runs etcd.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaticPod {
    pub kubelet: Kubelet,
    /// The manifest's path in the kubelet's folder, whether or not it is there now.
    pub manifest: String,
    /// False on a new host, until a plan has written the manifest.
    pub is_written: bool,
    /// Other files in the kubelet's folder that describe the same pod or use the same data.
    pub duplicates: Vec<String>,
    pub namespace: String,
    pub name: String,
}

impl Kubelet {
    /// Reads the probe's record.
    pub(super) fn parse(record: &str, hostname: &str) -> Self {
        let field = |name| Some(property(record, name)).filter(|value| !value.is_empty());
        Self {
            is_installed: field("pid").or(field("program")).is_some(),
            is_running: field("pid").is_some(),
            unit: field("unit").unwrap_or("kubelet.service").to_owned(),
            node_name: field("node").unwrap_or(hostname).to_lowercase(),
            address: field("address").and_then(|addresses| addresses.split(',').next()).map(str::to_owned),
            runtime_socket: property(record, "socket").trim_start_matches("unix://").to_owned(),
            folder: property(record, "folder").to_owned(),
            stopped_folder: property(record, "stopped").to_owned(),
            manifests: Vec::new(),
        }
    }
}

impl StaticPod {
    pub fn stopped_manifest(&self) -> String {
        format!("{}/{}", self.kubelet.stopped_folder, file_name(&self.manifest))
    }

    /// Whether the kubelet had the manifest when the host was read.
    pub(super) fn is_in_folder(&self) -> bool {
        self.kubelet.manifests.contains(&self.manifest)
    }

    /// Picks the manifest that runs etcd. `unread` gains the files that it names and that have not been fetched.
    pub(super) fn find(
        kubelet: &Kubelet,
        host: &Host,
        overrides: &Overrides,
        unread: &mut BTreeSet<String>,
    ) -> Result<Option<(Self, String)>> {
        let mut found = Vec::new();
        for path in &kubelet.manifests {
            let config = match EtcdConfig::of_manifest(host, path) {
                Ok(config) if config.command_line.is_some() => config,
                Err(error) if file_name(path) == USUAL_FILE => return Err(error),
                // The kubelet skips a file that it cannot read.
                _ => continue,
            };
            unread.extend(config.unread.iter().cloned());
            let metadata = manifest::parse(path, host.text(path).unwrap_or_default())?.at(&["metadata"]);
            let pod = Self {
                kubelet: kubelet.clone(),
                manifest: format!("{}/{}", kubelet.folder, file_name(path)),
                is_written: true,
                duplicates: Vec::new(),
                namespace: metadata.at(&["namespace"]).text().unwrap_or_else(|| "default".to_owned()),
                name: metadata.at(&["name"]).text().unwrap_or_default(),
            };
            found.push((
                pod,
                path.clone(),
                config.container().and_then(|container| container.to_host(&config.data_dir())),
            ));
        }
        // A manifest in the kubelet's folder comes first, and replaces the stopped copy of it.
        let found = found.into_iter().unique_by(|(pod, ..)| pod.manifest.clone()).collect_vec();
        let is_asked_for = |data_dir: &Option<String>| overrides.data_dir.is_some() && overrides.data_dir == *data_dir;
        let rank =
            |(pod, _, data_dir): &&(Self, _, _)| (!is_asked_for(data_dir), file_name(&pod.manifest) != USUAL_FILE);
        let Some(chosen @ (pod, path, data_dir)) = found.iter().min_by_key(rank) else { return Ok(None) };
        let (duplicates, others): (Vec<_>, Vec<_>) =
            (found.iter().filter(|(_, other, _)| other != path)).partition(|(other, _, its_data)| {
                (&other.namespace, &other.name) == (&pod.namespace, &pod.name) || its_data == data_dir
            });
        if !others.is_empty() && rank(&chosen) == (true, true) {
            let paths = found.iter().map(|(_, path, _)| path).join(", ");
            return Err(Error::input(format!("several static pods run etcd: {paths}"))
                .hint("choose one by setting `etcd_data_dir` for this host in the inventory"));
        }
        let duplicates = duplicates.into_iter().filter(|(other, ..)| other.is_in_folder());
        let duplicates = duplicates.map(|(_, path, _)| path.clone()).collect();
        Ok(Some((Self { duplicates, ..pod.clone() }, path.clone())))
    }

    /// Refuses a pod that moving its manifest would not stop or start.
    pub(super) fn check_managed(&self) -> Result<()> {
        let Kubelet { unit, folder, .. } = &self.kubelet;
        if !self.kubelet.is_running {
            return Err(Error::refused("the kubelet is not running, so it would neither stop nor start etcd")
                .hint(format!("run `systemctl start {unit}` there")));
        }
        match self.duplicates.as_slice() {
            [] => Ok(()),
            files => Err(Error::refused(format!(
                "the kubelet also runs etcd from {}, since it reads every file in its folder",
                files.join(", ")
            ))
            .hint(format!("move all copies of the manifest out of {folder}"))),
        }
    }
}

impl Service {
    pub fn static_pod(&self) -> Option<&StaticPod> {
        if let Supervisor::Kubelet(pod) = &self.supervisor { Some(pod) } else { None }
    }

    /// Whether editing the settings restarts etcd, so that they may be edited only while it is stopped.
    pub fn restarts_on_edit(&self) -> bool {
        self.static_pod().is_some()
    }

    /// This member's pod as it would be on a host that has only a kubelet.
    pub fn copied_to(&self, kubelet: &Kubelet, overrides: &Overrides) -> Result<Self> {
        let model = self.static_pod().ok_or_else(|| Error::failed("the member is no static pod"))?;
        let manifest = format!("{}/{}", kubelet.folder, file_name(&model.manifest));
        let mut host = Host::default();
        host.write(&manifest, self.host.text(&model.manifest));
        let pod = StaticPod {
            kubelet: kubelet.clone(),
            manifest,
            is_written: false,
            duplicates: Vec::new(),
            ..model.clone()
        };
        let config = EtcdConfig::of_manifest(&host, &pod.manifest)?;
        if let Some(file) = &config.config_file {
            return Err(Error::input(format!("it has no etcd, and the members keep their settings in {file}"))
                .hint("put that file on this host, with its own name and addresses, and then the manifest"));
        }
        Ok(Self {
            supervisor: Supervisor::Kubelet(Box::new(pod)),
            state: RunState::Stopped,
            host: Arc::new(host),
            overrides: Arc::new(overrides.clone()),
            config: Arc::new(config),
            live: None,
            ..self.clone()
        })
    }

    /// Gives a copied pod its own host's name and address, wherever it has those of the member.
    pub fn fit_to_new_host(&mut self, address: &str) -> Result<()> {
        let Some(pod) = self.static_pod().cloned() else { return Ok(()) };
        let is_the_members =
            |url: &Url| !url.is_loopback() && !url.address().is_some_and(|address| address.is_unspecified());
        let mut old_hosts = BTreeSet::new();
        for key in SETTINGS_WITH_URLS {
            let Some(urls) = self.get(key).and_then(|urls| Url::list(urls).ok()) else { continue };
            old_hosts.extend(urls.iter().filter(|url| is_the_members(url)).map(|url| url.host.clone()));
            let moved = urls.iter().map(|url| if is_the_members(url) { url.with_host(address) } else { url.clone() });
            self.edit_setting(key, Some(&moved.unique().join(",")))?;
        }
        for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
            let containers = self.manifest_tree(&pod)?.at(&["spec", "containers"]).items();
            let mut hosts = containers.iter().filter_map(|container| container.at(&[probe, "httpGet", "host"]).word());
            if let Some(word) = hosts.find(|word| old_hosts.contains(word.text())) {
                self.replace_scalar(&pod, &word, address)?;
            }
        }
        self.edit_setting("name", Some(&pod.kubelet.node_name))?;
        self.edit_setting("force-new-cluster", None)?;
        self.edit_setting("initial-cluster", Some(&self.lone_peer_list()))?;
        self.edit_setting("initial-cluster-state", Some("existing"))?;
        self.guarded = true;
        Ok(())
    }

    /// Makes kubeadm's annotation, if the pod has it, say what `advertise-client-urls` does.
    pub(super) fn update_annotation(&mut self) -> Result<()> {
        let Some(pod) = self.static_pod().cloned() else { return Ok(()) };
        let annotation = self.manifest_tree(&pod)?.at(&["metadata", "annotations", CLIENT_URLS_ANNOTATION]).word();
        match annotation.zip(self.get("advertise-client-urls").map(str::to_owned)) {
            Some((old, urls)) if old.text() != urls => self.replace_scalar(&pod, &old, &urls),
            _ => Ok(()),
        }
    }

    fn manifest_tree(&self, pod: &StaticPod) -> Result<Node> {
        manifest::parse(&pod.manifest, self.host.text(&pod.manifest).unwrap_or_default())
    }

    fn replace_scalar(&mut self, pod: &StaticPod, old: &Word, value: &str) -> Result<()> {
        let (Some(span), Some(file)) = (&old.written, self.host.text(&pod.manifest)) else { return Ok(()) };
        let is_plain =
            !file[span.range.clone()].starts_with(['"', '\'']) && text::is_plain(value) && !value.contains([',', '[']);
        let spelling = if is_plain { value.to_owned() } else { serde_json::Value::from(value).to_string() };
        *self = self.with_file(&pod.manifest, &text::splice(file, span.range.clone(), &spelling))?;
        Ok(())
    }
}
