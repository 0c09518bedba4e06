//! Findings about an etcd that the kubelet, k3s or RKE2 runs.

use quorate_base::words::list;

use super::{ClusterStatus, Code, DataDirState, Finding, HostStatus};
use crate::observation::HostFacts;

pub fn findings(host_status: &HostStatus, facts: &HostFacts) -> Vec<Finding> {
    let (host, service) = (host_status.name(), &facts.service);
    let Some(pod) = service.static_pod().filter(|pod| pod.is_written) else { return Vec::new() };
    let is_member = host_status.entry.is_some();
    let mut found = Vec::new();
    if !pod.kubelet.is_running {
        let evidence = "the kubelet is not running, so nothing starts etcd, or acts on a change to its manifest";
        let finding = Code::KubeletDown.on(host, evidence, format!("systemctl start {}", pod.kubelet.unit));
        found.push(if is_member { finding } else { finding.warning() });
    }
    if !pod.duplicates.is_empty() {
        let evidence = format!("the kubelet may run {} in place of {}", list(&pod.duplicates), pod.manifest);
        found.push(Code::DuplicateManifest.on(
            host,
            evidence,
            format!("move the copies out of {}", pod.kubelet.folder),
        ));
    }
    if !service.guarded && host_status.data_dir == DataDirState::Current {
        let is_alone = service
            .get("initial-cluster")
            .is_none_or(|peers| peers.split(',').all(|peer| peer.starts_with(&format!("{}=", service.name()))));
        let outcome = match is_alone {
            true => "bootstrap a second cluster under this one's ID",
            false => "start under its old ID, and could vote with an empty log",
        };
        let evidence = format!("if it lost its data, its manifest would have it {outcome}");
        found.push(Code::UnguardedManifest.on(
            host,
            evidence,
            "quorate fix-start-script, and again after each kubeadm upgrade",
        ));
    }
    found
}

/// Replaces the fixes that quorate would refuse to carry out on k3s and RKE2 with their own.
pub fn use_distributions_commands(status: &ClusterStatus, findings: &mut [Finding]) {
    let Some(distribution) = status.inspected().find_map(|(_, facts)| facts.service.distribution()) else { return };
    for finding in findings {
        let names =
            |commands: &[&str]| commands.iter().any(|command| finding.fix.contains(&format!("quorate {command}")));
        finding.fix = match finding.code {
            Code::NoQuorum => distribution.how_to_recover(),
            Code::MemberDown => format!(
                "run `systemctl start {}` there; or, if the host is gone for good, `kubectl delete node NAME`",
                distribution.unit()
            ),
            Code::BadCertificate | Code::CertificateExpiry => {
                format!(
                    "stop {} there, run `{} certificate rotate`, and start it",
                    distribution.unit(),
                    distribution.program
                )
            }
            _ if names(&["snapshot restore"]) => distribution.how_to_restore(),
            _ if names(&["upgrade"]) => distribution.how_to_upgrade(),
            _ if names(&["restart"]) => distribution.how_to_restart(),
            Code::NotAMember | Code::SingleVoter | Code::EvenSize => distribution.how_to_add(),
            _ if names(&["add", "recover-cluster", "remove", "replace"]) => {
                format!(
                    "{}; then move its db directory aside, and {}",
                    distribution.how_to_remove(),
                    distribution.how_to_add()
                )
            }
            _ => continue,
        };
    }
}
