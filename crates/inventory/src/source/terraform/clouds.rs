//! The name, groups and variables that Mantl's playbooks expect of a machine in each cloud.

use std::collections::HashMap;

use serde_json::{Map, Value as Json};

use super::state::Resource;

/// Kinds that Mantl's script knew and this module does not.
pub const UNSUPPORTED: [&str; 6] = [
    "azure_instance",
    "clc_server",
    "softlayer_virtualserver",
    "triton_machine",
    "ucs_service_profile",
    "vsphere_virtual_machine",
];

type Labels = Map<String, Json>;

pub struct Machine<'a> {
    attributes: &'a Json,
    floating_address: Option<&'a str>,
    pub name: String,
    pub groups: Vec<String>,
    pub vars: Map<String, Json>,
}

/// `floating` has OpenStack's floating addresses, by instance ID.
pub fn machine<'a>(resource: &'a Resource, floating: &HashMap<&str, &'a str>) -> Option<Machine<'a>> {
    let (provider, describe): (_, fn(&mut Machine, &str)) = match resource.kind.as_str() {
        "aws_instance" => ("aws", aws),
        "digitalocean_droplet" => ("digitalocean", digitalocean),
        "openstack_compute_instance_v2" => ("openstack", openstack),
        "google_compute_instance" => ("gce", gce),
        _ => return None,
    };
    let attributes = &resource.attributes;
    let floating_address = attributes["id"].as_str().and_then(|id| floating.get(id).copied());
    let mut machine =
        Machine { attributes, floating_address, name: String::new(), groups: Vec::new(), vars: Map::new() };
    machine.name = machine.first(&["/name", "/tags/Name", "/id"]);
    machine.set("provider", provider);
    describe(&mut machine, &resource.module);
    Some(machine)
}

fn aws(machine: &mut Machine, module: &str) {
    let tags = machine.labels("tags");
    machine.copy_text(&["ami", "availability_zone", "id", "key_name", "tenancy"]);
    machine.copy_lists(&["ebs_block_device", "ephemeral_block_device", "root_block_device"]);
    machine.copy_lists(&["security_groups", "vpc_security_group_ids"]);
    machine.copy_flag("ebs_optimized");
    machine.gather("private");
    machine.gather("public");
    let subnet = machine.gather("subnet");
    let (public, private) = (machine.text("/public_ip"), machine.text("/private_ip"));
    machine.addresses(&public, &private);
    if tags.contains_key("sshPrivateIp") {
        machine.set("ansible_ssh_host", private);
    }
    machine.user(tags.get("sshUser"));
    machine.join_by(&[("aws_ami", "/ami"), ("aws_az", "/availability_zone")]);
    machine.join_by(&[("aws_key_name", "/key_name"), ("aws_tenancy", "/tenancy")]);
    machine.join_labels("aws_tag", &tags);
    machine.join_each("aws_vpc_security_group", "vpc_security_group_ids", "");
    machine.join_labels("aws_subnet", &subnet);
    machine.place(&tags, module);
    machine.set("tags", tags);
}

fn digitalocean(machine: &mut Machine, _module: &str) {
    // Later providers store only a hash of `user_data`, so tags such as `role:control` stand in for it.
    let metadata: Labels = serde_json::from_str(&machine.text("/user_data")).unwrap_or_else(|_| {
        let tags = machine.list("tags").iter().filter_map(|tag| tag.as_str()?.split_once(':'));
        tags.map(|(key, value)| (key.to_owned(), value.into())).collect()
    });
    machine.copy_text(&["id", "image", "ipv4_address", "region", "size", "status"]);
    machine.copy_lists(&["ssh_keys"]);
    let locked = if machine.copy_flag("locked") { "True" } else { "False" };
    machine.addresses(&machine.text("/ipv4_address"), &machine.first(&["/ipv4_address_private", "/ipv4_address"]));
    machine.set("ansible_ssh_user", "root");
    machine.join_by(&[
        ("do_image", "/image"),
        ("do_region", "/region"),
        ("do_size", "/size"),
        ("do_status", "/status"),
    ]);
    machine.join("do_locked", locked);
    machine.join_labels("do_metadata", &metadata);
    machine.place(&metadata, &machine.text("/region"));
    machine.set("metadata", metadata);
}

fn openstack(machine: &mut Machine, module: &str) {
    let metadata = machine.labels("metadata");
    machine.copy_text(&["access_ip_v4", "access_ip_v6", "id", "key_pair", "region"]);
    machine.copy_lists(&["network", "security_groups"]);
    machine.gather("flavor");
    machine.gather("image");
    let public = machine.floating_address.map_or_else(|| machine.text("/access_ip_v4"), str::to_owned);
    machine.addresses(&public, &machine.first(&["/network/0/fixed_ip_v4", "/access_ip_v4"]));
    machine.routable(true);
    machine.user(metadata.get("ssh_user"));
    machine.set("host_domain", "novalocal");
    machine.set("use_host_domain", true);
    machine.join_by(&[("os_image", "/image_name"), ("os_flavor", "/flavor_name"), ("os_region", "/region")]);
    machine.join_labels("os_metadata", &metadata);
    machine.place(&metadata, module);
    machine.set("metadata", metadata);
}

fn gce(machine: &mut Machine, module: &str) {
    let metadata = machine.labels("metadata");
    machine.copy_text(&["machine_type", "self_link", "zone"]);
    machine.copy_lists(&["network", "network_interface", "service_account", "tags"]);
    machine.set("disks", [machine.list("disk"), machine.list("boot_disk")].concat());
    let public = machine.first(&[
        "/network_interface/0/access_config/0/nat_ip",
        "/network_interface/0/access_config/0/assigned_nat_ip",
    ]);
    machine.addresses(&public, &machine.first(&["/network_interface/0/address", "/network_interface/0/network_ip"]));
    machine.routable(!public.is_empty());
    machine.user(metadata.get("ssh_user"));
    if !public.is_empty() {
        machine.groups.push("gce_publicly_routable".to_owned());
    }
    if machine.copy_flag("can_ip_forward") {
        machine.groups.push("gce_ip_forward".to_owned());
    }
    machine.join_each("gce_image", "disk", "/image");
    machine.join_each("gce_image", "boot_disk", "/initialize_params/0/image");
    machine.join_each("gce_tag", "tags", "");
    machine.join_by(&[("gce_machine_type", "/machine_type"), ("gce_zone", "/zone")]);
    machine.join_labels(
        "gce_metadata",
        metadata.iter().filter(|(key, _)| !matches!(key.as_str(), "sshKeys" | "ssh-keys")),
    );
    machine.place(&metadata, module);
    machine.set("metadata", metadata);
}

fn text(json: Option<&Json>) -> String {
    match json {
        None | Some(Json::Null) => String::new(),
        Some(Json::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }
}

impl<'a> Machine<'a> {
    /// Empty where the attribute at this JSON pointer is missing.
    pub fn text(&self, pointer: &str) -> String {
        text(self.attributes.pointer(pointer))
    }

    fn first(&self, pointers: &[&str]) -> String {
        pointers.iter().map(|pointer| self.text(pointer)).find(|text| !text.is_empty()).unwrap_or_default()
    }

    fn list(&self, name: &str) -> &'a [Json] {
        self.attributes[name].as_array().map_or(&[], Vec::as_slice)
    }

    fn labels(&self, name: &str) -> Labels {
        self.attributes[name].as_object().cloned().unwrap_or_default()
    }

    fn set(&mut self, name: &str, value: impl Into<Json>) {
        self.vars.insert(name.to_owned(), value.into());
    }

    fn copy_text(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.set(name, text(self.attributes.get(name))));
    }

    fn copy_lists(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.set(name, self.list(name)));
    }

    fn copy_flag(&mut self, name: &str) -> bool {
        let flag = text(self.attributes.get(name)) == "true";
        self.set(name, flag);
        flag
    }

    /// Makes the variable `public: {ip: …, dns: …}` from the attributes `public_ip` and `public_dns`.
    fn gather(&mut self, prefix: &str) -> Labels {
        let attributes = self.attributes.as_object().into_iter().flatten();
        let unprefixed = |key: &str| Some(key.strip_prefix(prefix)?.strip_prefix('_')?.to_owned());
        let gathered: Labels = attributes.filter_map(|(key, value)| Some((unprefixed(key)?, value.clone()))).collect();
        self.set(prefix, gathered.clone());
        gathered
    }

    fn addresses(&mut self, public: &str, private: &str) {
        self.set("public_ipv4", public);
        self.set("private_ipv4", private);
        self.set("ansible_ssh_host", if public.is_empty() { private } else { public });
        self.set("ansible_ssh_port", 22);
    }

    fn routable(&mut self, routable: bool) {
        self.set("publicly_routable", routable);
        self.groups.extend(routable.then(|| "publicly_routable".to_owned()));
    }

    fn user(&mut self, user: Option<&Json>) {
        self.vars.extend(user.map(|user| ("ansible_ssh_user".to_owned(), user.clone())));
    }

    /// The role and the Consul data centre, whose name allows few characters.
    fn place(&mut self, labels: &Labels, default_centre: &str) {
        let label = |key, default: &str| labels.get(key).map_or_else(|| default.to_owned(), |value| text(Some(value)));
        let role = label("role", "none");
        let centre = label("dc", default_centre).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        self.join("role", &role);
        self.join("dc", &centre);
        self.set("consul_is_server", role == "control");
        self.set("role", role);
        self.set("consul_dc", centre);
        self.set("ansible_python_interpreter", label("python_bin", "python"));
    }

    /// A value of several lines, such as a start-up script, makes no group.
    fn join(&mut self, key: &str, value: &str) {
        self.groups.extend(Some(format!("{key}={value}")).filter(|group| !group.contains(char::is_control)));
    }

    fn join_by(&mut self, keys_and_pointers: &[(&str, &str)]) {
        keys_and_pointers.iter().for_each(|(key, pointer)| self.join(key, &self.text(pointer)));
    }

    fn join_each(&mut self, key: &str, list: &str, pointer: &str) {
        let values = self.list(list).iter().filter_map(|item| item.pointer(pointer));
        values.for_each(|value| self.join(key, &text(Some(value))));
    }

    fn join_labels<'b>(&mut self, prefix: &str, labels: impl IntoIterator<Item = (&'b String, &'b Json)>) {
        labels.into_iter().for_each(|(key, value)| self.join(&format!("{prefix}_{key}"), &text(Some(value))));
    }
}
