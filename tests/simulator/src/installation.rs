//! Describes how etcd is installed on a simulated host, in the form that a real host's probe would give.

use std::collections::BTreeMap;
use std::future::ready;

use futures::FutureExt;
use itertools::Itertools;
use quorate_planner::observation::Asked;
use quorate_planner::service::{self, Overrides, RunState, Service};
use quorate_planner::statefulset::{Claim, ContainerSpec, EnvValue, Pod, StatefulSet, Volume};
use quorate_planner::version::Version;

use crate::world::peer_url;

const UNIT: &str = "/usr/lib/systemd/system/etcd.service";
const SETTINGS: &str = "/etc/default/etcd";
const SCRIPT: &str = "/usr/local/bin/etcd-service-start.sh";
/// It picks the cluster state from the data directory.
const MANTLS_SCRIPT: &str = "#!/bin/sh
if [ -d /var/lib/etcd/member ]; then
  export ETCD_INITIAL_CLUSTER_STATE=existing
else
  export ETCD_INITIAL_CLUSTER_STATE=new
fi
exec /usr/bin/etcd";

/// A unit with an environment file.
pub struct Installation {
    pub version: Version,
    /// The unit's `ExecStart`.
    pub command: String,
    variables: BTreeMap<String, String>,
}

impl Installation {
    /// For `nodeN`, at the address that ends in that number.
    pub fn usual(version: Version, number: u8) -> Self {
        let mut usual = Self { version, command: "/usr/bin/etcd".to_owned(), variables: BTreeMap::new() };
        let url = peer_url(number).to_string();
        usual.set("name", &format!("node{number}"));
        usual.set("data-dir", "/var/lib/etcd");
        usual.set("listen-peer-urls", "http://0.0.0.0:2380");
        usual.set("listen-client-urls", "http://0.0.0.0:2379");
        usual.set("initial-advertise-peer-urls", &url);
        usual.set("advertise-client-urls", &url.replace("2380", "2379"));
        usual
    }

    pub fn set(&mut self, flag: &str, value: &str) {
        self.variables.insert(format!("ETCD_{}", flag.to_uppercase().replace('-', "_")), value.to_owned());
    }

    pub fn use_mantls_script(&mut self) {
        self.command = SCRIPT.to_owned();
    }

    /// Stopped, enabled, and without the guard.
    pub fn service(&self) -> Service {
        let properties = format!("Names=etcd.service\nUnitFileState=enabled\nUser=etcd\nFragmentPath={UNIT}");
        let found = [
            record("systemd ", "systemd 252"),
            record("program /usr/bin/etcd", &format!("etcd Version: {}", self.version)),
            record("unit etcd.service", &properties),
            record(
                &format!("file {UNIT}"),
                &format!("[Service]\nEnvironmentFile={SETTINGS}\nExecStart={}", self.command),
            ),
            record(
                &format!("file {SETTINGS}"),
                &self.variables.iter().map(|(name, value)| format!("{name}={value}")).join("\n"),
            ),
            record(&format!("file {SCRIPT}"), MANTLS_SCRIPT),
        ];
        probe(&found)
    }

    /// The same settings as kubeadm's static pod, which is stopped.
    pub fn static_pod(&self) -> Service {
        const MANIFEST: &str = "/etc/kubernetes/quorate/etcd.yaml";
        let flag = |(name, value): (&String, &String)| {
            format!("    - --{}={value}\n", name.trim_start_matches("ETCD_").to_lowercase().replace('_', "-"))
        };
        let manifest = format!(
            "metadata: {{name: etcd}}\nspec:\n  hostNetwork: true\n  volumes: [{{name: data, hostPath: {{path: /var/lib/etcd}}}}]\n  \
             containers:\n  - command:\n    - etcd\n{}    image: registry.k8s.io/etcd:{}-0\n    \
             volumeMounts: [{{name: data, mountPath: /var/lib/etcd}}]",
            self.variables.iter().map(flag).join(""),
            self.version
        );
        probe(&[
            record("kubelet ", "pid=1\nfolder=/etc/kubernetes/manifests\nstopped=/etc/kubernetes/quorate"),
            record(&format!("manifest {MANIFEST}"), ""),
            record(&format!("file {MANIFEST}"), &manifest),
        ])
    }

    /// The same settings as variables of a StatefulSet called `etcd`, whose pod of this index is stopped.
    pub fn pod(&self, index: u32, replicas: u32, change: impl FnOnce(&mut Pod)) -> Service {
        let name = format!("etcd-{index}");
        let claim =
            Claim { name: format!("data-{name}"), is_bound: true, is_being_deleted: false, is_exclusive: false };
        let template = ContainerSpec {
            image: format!("registry.k8s.io/etcd:{}-0", self.version),
            command: vec!["etcd".to_owned()],
            env: self.variables.iter().map(|(name, value)| (name.clone(), EnvValue::Written(value.clone()))).collect(),
            volumes: [("/var/lib/etcd".to_owned(), Volume::Claim(claim))].into(),
            ..ContainerSpec::default()
        };
        let set = StatefulSet {
            namespace: "default".to_owned(),
            name: "etcd".to_owned(),
            replicas,
            first_ordinal: 0,
            owner: None,
            has_disruption_budget: Asked::Answered(true),
            is_changed: false,
        };
        let (is_outdated, is_below_partition, current_image) = Default::default();
        let mut pod = Pod {
            set,
            name,
            index,
            exists: index < replicas,
            is_outdated,
            is_below_partition,
            current_image,
            template,
        };
        change(&mut pod);
        Service::of_pod(pod, None, RunState::Stopped, &BTreeMap::new()).unwrap()
    }
}

fn record(heading: &str, text: &str) -> String {
    format!("@{heading}\n|{}\n", text.replace('\n', "\n|"))
}

/// Any file that is not among the records is missing.
fn probe(found: &[String]) -> Service {
    let answer = |script: String| {
        let asked = script.lines().filter_map(|line| line.strip_prefix("report_file "));
        let missing = asked.map(|path| format!("@missing {}\n", path.trim_matches('\''))).join("");
        ready(Ok(if missing.is_empty() { found.concat() } else { missing }))
    };
    service::probe(answer, &Overrides::default()).now_or_never().unwrap().unwrap().service.unwrap()
}
