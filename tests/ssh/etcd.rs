//! The etcd commands on hosts that are hard to reach.

use lab::{Cluster, Host, Layout, Scene};
use serde_json::json;

use crate::support::*;

fn terraform_state(hosts: &[Host]) -> String {
    let instance = |host: &Host| {
        let tags = json!({"Name": host.name, "sshUser": "ops", "sshPrivateIp": "true", "role": "control"});
        json!({"attributes": {"id": host.name, "private_ip": host.address().to_string(), "public_ip": "", "tags": tags}})
    };
    let instances: Vec<_> = hosts.iter().map(instance).collect();
    let resource = json!({"mode": "managed", "type": "aws_instance", "name": "node", "instances": instances});
    json!({"version": 4, "resources": [resource]}).to_string()
}

#[test]
fn add_works_through_a_bastion_with_a_vaulted_sudo_password_from_terraform_state() {
    let scene = Scene::with_spares(lab::require!("3.5"), Cluster::new(Layout::Debian), "3.5", 2, 1);
    let (lab, hosts) = (&scene.lab, scene.hosts());
    let bastion = &lab.boot(&["bastion"])[0];
    hosts.iter().for_each(make_sudo_ask);
    lab.write_known_hosts();
    lab.operator_firewall(&format!(
        "oif eth0 ip daddr != {} meta l4proto tcp reject with tcp reset",
        bastion.address()
    ));
    lab.write("terraform.tfstate", terraform_state(&hosts));
    lab.write("vault-password", VAULT_PASSWORD);
    lab.write("group_vars/all/vault.yml", VAULT);
    let jump = format!("ansible_ssh_common_args: -o ProxyCommand=\"ssh -W %h:%p -q ops@{}\"\n", bastion.address());
    lab.write("group_vars/all/ssh.yml", &jump);

    let add = "add node3 --yes -i terraform.tfstate --vault-password-file vault-password";
    let refused = lab.line(add).assert_says("a password is required");
    assert!(matches!(refused.code, Some(2 | 3)), "{refused}");

    lab.write("group_vars/all/ssh.yml", jump + "ansible_become_password: '{{ vault_sudo_password }}'\n");
    let before = logins(bastion);
    let added = lab.line(&format!("{add} -vvv")).assert_code(0);
    assert!(!added.says("$(secret)") && !added.says(VAULT_PASSWORD), "{added}");
    for event in [
        "node1: login address=",
        "node2: shell user=root method=sudo outcome=ok",
        "node3: script [",
        "tunnel to=",
        "node1: etcd request [",
    ] {
        assert!(added.stderr.contains(event), "{event} is missing from {added}");
    }
    assert_eq!(logins(bastion) - before, 1);
    scene.assert_whole(&hosts, &[]);
}

#[test]
fn etcd_commands_work_on_hardened_hosts_and_beside_dead_ones() {
    let scene = Scene::with_spares(lab::require!("3.5"), Cluster::new(Layout::Kubespray), "3.5", 2, 1);
    let (lab, hosts) = (&scene.lab, scene.hosts());
    for host in &hosts {
        require_tty(host);
        configure_sshd(host, "AllowTcpForwarding no\nMaxSessions 4\n");
    }
    lab.line("add node3 --yes").assert_code(0);
    scene.assert_whole(&hosts, &[]);
    lab.line("doctor").assert_code(0);

    let lost = lab.boot(&["dead", "mute"]);
    scene.list(&[hosts.as_slice(), &lost].concat());
    lost[0].firewall("tcp dport 22 drop");
    lost[1].sh("kill -STOP $(cat /run/sshd.pid)");
    let status = lab.line("status -e 'ansible_ssh_timeout={{ 100 if \"node\" in inventory_hostname else 2 }}'");
    let cluster_id = format!("{:x}", scene.cluster_id);
    for text in ["node1", "node2", "node3", "dead", "mute", &cluster_id] {
        assert!(status.stdout.contains(text), "{text} is missing from {status}");
    }
}
