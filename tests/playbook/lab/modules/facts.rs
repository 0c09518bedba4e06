//! `setup` against Ansible's, on one host.

use lab::Image;

use super::contest::{differences, results};

const PLAYBOOK: &str = r#"
- hosts: all
  become: true
  tasks:
    - {setup: {gather_subset: "!all,!min,network", filter: [ansible_eth*, hostname]}, register: few}
    - debug:
        msg: "results={{ {'all': ansible_facts, 'few': few.ansible_facts | list | sort} | to_json | b64encode }}"
"#;

/// More addresses, and a default route that leads nowhere.
const NETWORK: &str = "
    ip address add 10.99.0.5/24 broadcast + dev eth0
    ip address add 10.98.0.5/24 dev eth0 label eth0:1
    ip route replace default via 10.99.0.1";

/// Those that move, and those of which we gather a part.
const UNCOMPARED: &str = "date_time env loadavg uptime_seconds memfree_mb swapfree_mb memory_mb python python_version \
    size_available block_available block_used inode_available inode_used features timestamping hw_timestamp_filters";

const UNGATHERED: &str = "_ansible_facts_gathered discovered_interpreter_python distribution_file_parsed distribution_file_path device_links \
    fibre_channel_wwn flags form_factor hostnqn is_chroot iscsi_iqn locally_reachable_ips lvm system_capabilities \
    system_capabilities_enforced systemd holders host links scheduler_mode sas_address sas_device_handle serial \
    support_discard virtual options";

#[test]
fn facts_are_ansibles() {
    let lab = lab::require!();
    let Some(ansible) = lab::assets::ansible() else { return };
    let hosts = lab.boot_image(Image { python: true, ..Image::default() }, &["node"]);
    let host = &hosts[0];
    host.set_variable("ansible_python_interpreter", "/usr/bin/python3");
    lab.write_inventory(&[("fleet", &hosts)]);
    host.sh(NETWORK);
    host.write("/etc/hosts", format!("127.0.0.1 localhost\n{} node.lab.test node\n", host.address()));
    host.write("/etc/resolv.conf", "search lab.test\nnameserver 127.0.0.1\noptions ndots:2 rotate\n");
    host.write("/etc/lsb-release", "DISTRIB_ID=Lab\nDISTRIB_RELEASE=1.2\nDISTRIB_DESCRIPTION=\"Lab 1.2\"\n");
    host.write("/etc/ansible/facts.d/site.fact", "[general]\nRack = 7\n");
    host.write_executable("/etc/ansible/facts.d/made.fact", "#!/bin/sh\necho '{\"up\": [true]}'\n");
    lab.write("site.yml", PLAYBOOK);

    let mut ours = results(lab.quorate(&["playbook", "site.yml"]));
    let mut theirs = results(lab.run(ansible.join("ansible-playbook"), &["-i", "inventory", "site.yml"]));
    for facts in [&mut ours, &mut theirs] {
        for unordered in ["interfaces", "virtualization_tech_guest", "all_ipv4_addresses"] {
            facts["all"][unordered].as_array_mut().unwrap().sort_by_key(ToString::to_string);
        }
    }
    let excepted: Vec<&str> = UNCOMPARED.split_whitespace().chain(UNGATHERED.split_whitespace()).collect();
    let faults = differences("", &ours, &theirs, &excepted);
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));

    let (ours, theirs) = (&ours["all"], &theirs["all"]);
    for pointer in ["/env/HOME", "/env/SUDO_USER", "/python/version/minor", "/memory_mb/real/total", "/date_time/tz"] {
        assert!(ours.pointer(pointer).is_some() && ours.pointer(pointer) == theirs.pointer(pointer), "{pointer}");
    }
    for (name, time) in ours["date_time"].as_object().unwrap() {
        let shape = |time: &serde_json::Value| time.to_string().replace(|it: char| it.is_ascii_digit(), "0");
        assert!(name == "weekday" || shape(time) == shape(&theirs["date_time"][name]), "{name}: {time}");
    }
}
