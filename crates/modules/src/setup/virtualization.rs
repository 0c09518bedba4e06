//! Whether a host is a container or a virtual machine, and of what kind.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::hardware::firmware_entry;
use super::survey::{Survey, setting};

/// A firmware entry, how it begins, and the technology that this shows. The first that fits counts.
const FIRMWARE: &[(&str, &str, &str)] = &[
    ("sys_vendor", "oVirt", "oVirt"),
    ("product_name", "KVM", "kvm"),
    ("product_name", "Bochs", "kvm"),
    ("product_name", "AHV", "kvm"),
    ("product_name", "RHEV Hypervisor", "RHEV"),
    ("product_name", "VMware", "VMware"),
    ("product_name", "OpenStack", "openstack"),
    ("bios_vendor", "Xen", "xen"),
    ("bios_vendor", "innotek GmbH", "virtualbox"),
    ("sys_vendor", "Amazon EC2", "kvm"),
    ("sys_vendor", "DigitalOcean", "kvm"),
    ("sys_vendor", "Google", "kvm"),
    ("sys_vendor", "Hetzner", "kvm"),
    ("sys_vendor", "Nutanix", "kvm"),
    ("sys_vendor", "QEMU", "kvm"),
    ("sys_vendor", "Scaleway", "kvm"),
    ("sys_vendor", "KubeVirt", "KubeVirt"),
    ("sys_vendor", "Microsoft Corporation", "VirtualPC"),
    ("sys_vendor", "Parallels", "parallels"),
    ("sys_vendor", "OpenStack Foundation", "openstack"),
];

fn container(survey: &Survey) -> Option<&str> {
    let groups = survey.file("/proc/1/cgroup");
    match survey.file("/run/systemd/container") {
        _ if groups.contains("/docker") || survey.has("/.dockerenv") || survey.has("/.dockerinit") => Some("docker"),
        _ if groups.contains("/lxc/") => Some("lxc"),
        _ if survey.has("/run/.containerenv") => Some("podman"),
        _ if survey.has("/proc/vz") && !survey.has("/proc/bc") => Some("openvz"),
        "" => None,
        named => Some(named),
    }
}

fn machine(survey: &Survey) -> Option<&str> {
    let by_firmware = FIRMWARE.iter().find(|(entry, start, _)| firmware_entry(survey, entry).starts_with(start));
    let model = setting(survey.file("/proc/cpuinfo"), "model name", ':').unwrap_or_default();
    (survey.has("/proc/xen") && !is_xen_host(survey))
        .then_some("xen")
        .or(by_firmware.map(|&(.., technology)| technology))
        .or(model.contains("QEMU Virtual CPU").then_some("kvm"))
}

fn is_xen_host(survey: &Survey) -> bool {
    survey.file("/proc/xen/capabilities").contains("control_d")
}

pub fn virtualization(survey: &Survey) -> Json {
    let container = container(survey);
    let guest =
        [container, container.map(|_| "container"), machine(survey)].into_iter().flatten().unique().collect_vec();
    let hosted = [("xen", is_xen_host(survey)), ("openvz", survey.has("/proc/bc")), ("kvm", survey.has("/dev/kvm"))];
    let host = hosted.into_iter().filter(|&(_, is_there)| is_there).map(|(name, _)| name).collect_vec();
    let (kind, role) = match (guest.first(), host.first()) {
        (Some(&"systemd-nspawn"), _) => ("container", "guest"),
        (Some(kind), _) => (*kind, "guest"),
        (_, Some(kind)) => (*kind, "host"),
        _ => ("NA", "NA"),
    };
    json!({
        "virtualization_type": kind,
        "virtualization_role": role,
        "virtualization_tech_guest": guest,
        "virtualization_tech_host": host,
    })
}
