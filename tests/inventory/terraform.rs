//! Terraform state, named directly or found from a Mantl checkout.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, repository};

const VERSION_3: &str = include_str!("states/version-3.tfstate");
const VERSION_4: &str = include_str!("states/version-4.tfstate");

fn listing(state: &str) -> Value {
    Project::new(&[("terraform.tfstate", state)]).inventory("-i terraform.tfstate --list").json()
}

fn groups_of(listing: &Value, host: &str) -> String {
    let has_host = |group: &Value| group["hosts"].as_array().is_some_and(|hosts| hosts.contains(&json!(host)));
    let groups = listing.as_object().expect("an object").iter().filter(|(_, group)| has_host(group));
    groups.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn both_formats_give_mantls_variables_and_groups() {
    let names = ["ansible_ssh_host", "private_ipv4", "ansible_ssh_user", "provider", "role", "consul_dc"];
    let expected = [
        ("aws-1", ["198.51.100.11", "10.0.0.11", "centos", "aws", "control", "dc1"]),
        ("aws-2", ["10.0.0.12", "10.0.0.12", "centos", "aws", "worker", "workers"]),
        ("do-1", ["198.51.100.31", "10.0.0.31", "root", "digitalocean", "edge", "ams-3"]),
        ("gce-1", ["198.51.100.51", "10.0.0.51", "centos", "gce", "control", "gce"]),
        ("os-1", ["198.51.100.41", "10.0.0.41", "cloud", "openstack", "worker", "dc2"]),
    ];
    for listing in [VERSION_3, VERSION_4].map(listing) {
        let hosts = &listing["_meta"]["hostvars"];
        assert_eq!(hosts.as_object().unwrap().len(), expected.len());
        for (host, values) in expected {
            assert_eq!(names.map(|name| hosts[host][name].as_str().unwrap()), values);
            assert_eq!(hosts[host]["consul_is_server"], values[4] == "control");
        }
        assert_eq!(hosts["aws-1"]["root_block_device"], json!([{ "volume_size": "20" }]));
        assert_eq!(hosts["do-1"]["ssh_keys"][10], "10");
        assert_eq!(hosts["os-1"]["flavor"], json!({ "id": "3", "name": "m1.large" }));
        assert_eq!(
            groups_of(&listing, "aws-1"),
            "aws_ami=ami-0abc aws_az=eu-west-1a aws_key_name=ops aws_subnet_id=subnet-01 aws_tag_Name=aws-1 \
             aws_tag_dc=dc1 aws_tag_kubernetes.io/cluster=owned aws_tag_role=control aws_tag_sshUser=centos \
             aws_tenancy=default aws_vpc_security_group=sg-01 dc=dc1 role=control"
        );
        assert_eq!(
            groups_of(&listing, "do-1"),
            "dc=ams-3 do_image=centos-7-x64 do_locked=False do_metadata_dc=ams.3 do_metadata_role=edge \
             do_region=ams3 do_size=4gb do_status=active role=edge"
        );
        assert_eq!(
            groups_of(&listing, "gce-1"),
            "dc=gce gce_image=centos-7 gce_ip_forward gce_machine_type=n1-standard-2 gce_metadata_dc=gce \
             gce_metadata_role=control gce_metadata_ssh_user=centos gce_publicly_routable gce_tag=mantl \
             gce_zone=europe-west1-b publicly_routable role=control"
        );
        assert_eq!(
            groups_of(&listing, "os-1"),
            "dc=dc2 os_flavor=m1.large os_image=centos-7 os_metadata_dc=dc2 os_metadata_role=worker \
             os_metadata_ssh_user=cloud os_region=east publicly_routable role=worker"
        );
    }
}

#[test]
fn version_1_counts_maps_as_it_counts_lists() {
    assert_eq!(listing(&VERSION_3.replace(".%", ".#").replace("\"version\": 3", "\"version\": 1")), listing(VERSION_3));
}

#[test]
fn a_mantl_checkout_works_without_running_its_script() {
    let sample = fs::read_to_string(repository("inventories/aws.tfstate")).unwrap();
    let project = Project::new(&[
        ("ansible.cfg", "[defaults]\nhostfile = plugins/inventory\n"),
        ("plugins/inventory/terraform.py", "#!/bin/false\ndef calculate_mantl_vars(): pass\n"),
        ("group_vars/all/main.yml", "cluster_name: example"),
        ("terraform.tfstate", &sample),
        ("terraform.tfstate.backup", VERSION_3),
        (".terraform/terraform.tfstate", &sample),
        (".terraform/modules/vendored/example.tfstate", VERSION_3),
        ("moved/terraform.tfstate", ""),
    ]);
    let listing = project.inventory("--list").json();
    assert_eq!(listing["role=control"]["hosts"], json!(["control-01", "control-02", "control-03"]));
    assert_eq!(listing["_meta"]["hostvars"]["worker-001"]["cluster_name"], "example");

    project.write("other/pulled.tfstate", VERSION_4);
    let listing = project.inventory("TERRAFORM_STATE_ROOT=other --list").json();
    assert_eq!(listing["role=control"]["hosts"], json!(["aws-1", "gce-1"]));
}

#[test]
fn a_state_is_known_whatever_the_order_of_its_keys() {
    for state in [VERSION_3, VERSION_4] {
        let mut sorted: Value = serde_json::from_str(state).unwrap();
        sorted.sort_all_objects();
        let read = Project::new(&[("pulled.json", &format!("{sorted:#}"))]).inventory("-i pulled.json --list").json();
        assert_eq!(read["role=control"], listing(state)["role=control"]);
    }
}

#[test]
fn a_private_machine_is_reached_at_its_private_address_and_tags_are_no_templates() {
    let state = VERSION_4.replace("\"198.51.100.11\"", "null").replace("owned", "{{ 1 }}");
    let vars = Project::new(&[("pulled", &state)]).inventory("-i pulled --host aws-1").json();
    assert_eq!(vars["ansible_ssh_host"], "10.0.0.11");
    assert_eq!(vars["tags"]["kubernetes.io/cluster"], json!({ "__ansible_unsafe": "{{ 1 }}" }));
}

#[test]
fn an_openstack_machine_is_reached_at_its_floating_address() {
    let block = |kind: &str, attributes: Value| {
        let (mode, kind) = kind.split_once('.').unwrap_or(("managed", kind));
        json!({"mode": mode, "type": format!("openstack_{kind}_v2"), "name": "it", "instances": [{"attributes": attributes}]})
    };
    let instance = |number: u8, port: &str| {
        let fixed = format!("10.0.0.{number}");
        let network = json!([{"fixed_ip_v4": fixed, "port": port}]);
        let name = format!("os-{number}");
        block(
            "compute_instance",
            json!({"id": format!("i{number}"), "name": name, "access_ip_v4": fixed, "network": network}),
        )
    };
    let resources = [
        instance(1, "p1"),
        block("networking_floatingip", json!({"address": "198.51.100.1", "port_id": "p1"})),
        instance(2, ""),
        block("data.networking_port", json!({"id": "p2", "device_id": "i2"})),
        block("networking_floatingip_associate", json!({"floating_ip": "198.51.100.2", "port_id": "p2"})),
        instance(3, ""),
        block("compute_floatingip_associate", json!({"floating_ip": "198.51.100.3", "instance_id": "i3"})),
        // This address has moved to os-3, and its own resource has not been refreshed since.
        instance(4, "p4"),
        block("networking_floatingip", json!({"address": "198.51.100.3", "port_id": "p4"})),
        instance(5, ""),
        block("networking_floatingip", json!({"address": "198.51.100.5", "port_id": ""})),
    ];
    let listing = listing(&json!({"version": 4, "resources": resources}).to_string());
    for (number, public) in (1..).zip(["198.51.100.1", "198.51.100.2", "198.51.100.3", "10.0.0.4", "10.0.0.5"]) {
        let vars = &listing["_meta"]["hostvars"][format!("os-{number}")];
        assert_eq!([&vars["ansible_ssh_host"], &vars["public_ipv4"]], [public; 2]);
        assert_eq!(vars["private_ipv4"], format!("10.0.0.{number}"));
    }
}

#[test]
fn broken_and_ambiguous_states_are_refused() {
    for (state, error) in [
        ("{\n\"version\": 4,\n\"resources\": [", "a.tfstate:3: invalid Terraform state: EOF"),
        ("{\"version\": 5}", "a.tfstate: this Terraform state has version 5"),
        (&VERSION_3.replace("aws-2", "aws-1"), "a.tfstate: module.site.module.workers.aws_instance.node.0: another"),
    ] {
        Project::new(&[("a.tfstate", state)]).inventory("-i a.tfstate --list").assert_error(error);
    }
}
