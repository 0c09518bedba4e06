//! Where settings come from, and which wins.

use lab::{Host, Lab};

use crate::support::*;

#[test]
fn settings_apply_in_ansibles_and_opensshs_order() {
    let lab = lab::require!();
    let host = &lab.boot(&["one"])[0];
    host.sh(
        "for user in a b c d; do useradd -m $user; cp -r /home/ops/.ssh /home/$user; chown -R $user /home/$user; done",
    );
    configure_sshd(host, "Port 22\nPort 2222\n");
    lab.operator_firewall("");
    lab.write_known_hosts();
    lab.write("inventory", "one\n");
    ssh_config(&lab, host);
    precedence(&lab, host);
    bad_settings(&lab);
    old_algorithms(&lab, host);
}

fn ssh_config(lab: &Lab, host: &Host) {
    let address = host.address();
    lab.write(".ssh/conf.d/hosts", format!("Host o?e\r\tHostName = \"{address}\"\nHost other\nUser d\n"));
    lab.write(
        ".ssh/config",
        "\u{feff}include conf.d/*\r\nHost * !one\r\n User c\r\nHost *\r\n USER=a # first\r\n User b",
    );
    lab.assert_runs_as("one", "a");
    lab.write(
        "matching",
        format!("Host one\n HostName {address}\nMatch host nowhere\n User c\nMatch exec true\n User d\n"),
    );
    let files = format!("-i .ssh/id_ed25519 -o UserKnownHostsFile={}/.ssh/known_hosts", lab.home().display());
    lab.assert_runs_as(&format!("one --ssh-common-args '-F matching {files}'"), "d");
}

fn precedence(lab: &Lab, host: &Host) {
    lab.assert_runs_as("one --ssh-common-args '-o User=d'", "d");
    lab.write("ansible.cfg", "[defaults]\nremote_user = b\n");
    lab.assert_runs_as("one --ssh-common-args '-o User=d'", "b");
    lab.assert_runs_as("one -u c", "c");
    lab.assert_runs_as("one -u c -e ansible_user=d", "d");
    lab.assert_runs_as("one -e 'ansible_ssh_user=a ansible_user=d'", "a");

    let name = "it's a \"$(name)\"";
    let variables = "{ansible_ssh_host: '{{ hostvars.one.ip }}', ansible_port: '{{ 2221 + 1 }}'}";
    lab.write("odd.yml", format!("all:\n  hosts:\n    one: {{ip: {}}}\n    {name:?}: {variables}\n", host.address()));
    let finished = lab.line("run all:!one -i odd.yml --json -m shell -a 'echo ${SSH_CONNECTION##* }'").assert_code(0);
    assert_eq!(finished.json()["hosts"][name]["result"]["stdout"], "2222");
}

fn bad_settings(lab: &Lab) {
    for (line, message) in [
        ("-e ansible_port=http", "ansible_port must be a port number, not \"http\""),
        ("-e ansible_connection=winrm", "the connection type \"winrm\" is not supported"),
        ("-e 'ansible_host={{missing}}'", "missing"),
        ("--ssh-common-args '-o ProxyCommand=ssh gate'", "\"gate\" in the ssh arguments is not an option"),
        ("--ssh-common-args '-o StrictHostKeyChecking=maybe'", "must be yes, no, ask or accept-new"),
        ("--ssh-common-args '-F missing'", "cannot read the ssh config missing"),
        ("--ssh-common-args '-F unfinished'", "unfinished:2: the ssh option User has no value"),
    ] {
        lab.write("unfinished", "Host *\nUser\n");
        let finished = lab.line(&format!("run one {line} -a true")).assert_says(message);
        assert!(matches!(finished.code, Some(FAILED | UNREACHABLE)), "{finished}");
    }
}

fn old_algorithms(lab: &Lab, host: &Host) {
    configure_sshd(host, "KexAlgorithms diffie-hellman-group14-sha1\nCiphers aes128-ctr\nMACs hmac-sha2-256\n");
    lab.assert_fails("one", UNREACHABLE, "the host offers diffie-hellman-group14-sha1");
    lab.assert_runs_as("one --ssh-common-args '-o KexAlgorithms=+diffie-hellman-group14-sha1'", "b");
}
