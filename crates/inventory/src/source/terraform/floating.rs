//! OpenStack's floating addresses, which are resources of their own and no attribute of an instance.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;

use super::state::Resource;

/// The kinds that hold a floating address, and the attribute with it. Associations come first, since an address's
/// own resource learns where it went only at the next refresh.
const ADDRESSES: [(&str, &str); 4] = [
    ("openstack_networking_floatingip_associate_v2", "floating_ip"),
    ("openstack_compute_floatingip_associate_v2", "floating_ip"),
    ("openstack_networking_floatingip_v2", "address"),
    ("openstack_compute_floatingip_v2", "address"),
];

/// The floating address of each instance that has one, by the instance's ID.
pub fn addresses(resources: &[Resource]) -> HashMap<&str, &str> {
    let owners = port_owners(resources);
    let (mut addresses, mut taken) = (HashMap::new(), HashSet::new());
    for (kind, name) in ADDRESSES {
        for Resource { attributes, .. } in resources.iter().filter(|resource| resource.kind == kind) {
            let Some(address) = text(attributes, name).filter(|address| taken.insert(*address)) else { continue };
            let by_port = || owners.get(text(attributes, "port_id")?).copied();
            if let Some(instance) = text(attributes, "instance_id").or_else(by_port) {
                addresses.entry(instance).or_insert(address);
            }
        }
    }
    addresses
}

/// The ID of the instance behind each port. A port's own record may be stale, so the instance's word wins.
fn port_owners(resources: &[Resource]) -> HashMap<&str, &str> {
    let mut owners = HashMap::new();
    for Resource { kind, attributes, .. } in resources {
        match kind.as_str() {
            "openstack_compute_instance_v2" => {
                let networks = attributes["network"].as_array().into_iter().flatten();
                owners.extend(networks.filter_map(|network| text(network, "port").zip(text(attributes, "id"))));
            }
            "openstack_compute_interface_attach_v2" => {
                owners.extend(text(attributes, "port_id").zip(text(attributes, "instance_id")));
            }
            "openstack_networking_port_v2" | "data.openstack_networking_port_v2" => {
                if let Some((port, instance)) = text(attributes, "id").zip(text(attributes, "device_id")) {
                    owners.entry(port).or_insert(instance);
                }
            }
            _ => {}
        }
    }
    owners
}

fn text<'a>(attributes: &'a Json, name: &str) -> Option<&'a str> {
    attributes[name].as_str().filter(|text| !text.is_empty())
}
