//! Keys, the agent, certificates and passwords.

use lab::{Host, Lab, Running, wait_until};

use crate::support::*;

fn authorize(lab: &Lab, host: &Host, public_keys: &str) {
    host.write("/home/ops/.ssh/authorized_keys", lab.sh(&format!("cat {public_keys}")));
}

#[test]
fn every_way_to_log_in_works() {
    let lab = lab::require!();
    let hosts = lab.boot(&["one", "two"]);
    write_bare_inventory(&lab, &hosts);
    lab.assert_runs_as("all", "ops");
    key_files(&lab, &hosts[0]);
    encrypted_keys(&lab, &hosts);
    certificates(&lab, &hosts[0]);
    agent(&lab, &hosts[0]);
    passwords(&lab, &hosts[1]);
}

/// OpenSSH 7.2 to 7.7 announce SHA-2 signatures, and take only SHA-1 with a certificate. Today's sshd does the same
/// with that version in its banner and these algorithms.
#[test]
fn an_rsa_certificate_works_on_old_openssh() {
    let lab = lab::require!();
    let hosts = lab.boot(&["old"]);
    write_bare_inventory(&lab, &hosts);
    lab.sh("ssh-keygen -qN '' -t rsa -b 2048 -f rsa; ssh-keygen -qN '' -t ed25519 -f authority");
    lab.sh("ssh-keygen -qs authority -I test -n ops rsa.pub");
    hosts[0].write("/home/ops/.ssh/authorized_keys", format!("cert-authority {}", lab.sh("cat authority.pub")));
    hosts[0].sh(r#"sed -i "s/$(ssh -V 2>&1 | cut -c 1-11)/OpenSSH_7.4/g" /usr/sbin/sshd"#);
    configure_sshd(&hosts[0], "PubkeyAcceptedAlgorithms ssh-rsa-cert-v01@openssh.com,rsa-sha2-512\n");
    lab.assert_runs_as("old --private-key rsa", "ops");

    authorize(&lab, &hosts[0], "rsa.pub");
    lab.assert_runs_as("old --private-key rsa", "ops");
}

fn key_files(lab: &Lab, host: &Host) {
    lab.sh("ssh-keygen -qN '' -t rsa -b 2048 -m PEM -f rsa; ssh-keygen -qN '' -t ecdsa -f 'my $(key)'");
    lab.sh(r"{ printf '\357\273\277'; sed 's/$/ \r/' rsa; } >edited; echo nonsense >broken");
    authorize(lab, host, "rsa.pub my*.pub");
    for file in ["rsa", "edited", "'my $(key)'", "'~/rsa'"] {
        lab.assert_runs_as(&format!("one --private-key {file}"), "ops");
    }
    lab.assert_fails("one", UNREACHABLE, &format!("permission denied for ops@{}: tried", host.address()));
    lab.assert_fails("one --private-key missing", UNREACHABLE, "missing: No such file");
    lab.assert_fails("one --private-key broken", UNREACHABLE, "broken: not a private key");
}

fn encrypted_keys(lab: &Lab, hosts: &[Host]) {
    lab.sh("for name in locked useless; do ssh-keygen -q -a 1 -N 'pass phrase' -t ed25519 -f $name; done");
    hosts.iter().for_each(|host| authorize(lab, host, "locked.pub"));
    lab.assert_fails("one --private-key locked", UNREACHABLE, "load it with ssh-add");
    let line = "run all -a true --ssh-extra-args '-i useless -i locked'";
    let finished = lab.line_on_terminal(line, "wrong\npass phrase\n").assert_code(0);
    assert_eq!(finished.stdout.matches("Passphrase for locked").count(), 2, "{finished}");
    assert!(!finished.says("useless"), "{finished}");
}

fn certificates(lab: &Lab, host: &Host) {
    lab.sh("for name in authority signed; do ssh-keygen -qN '' -t ed25519 -f $name; done");
    lab.sh("ssh-keygen -qs authority -I test -n ops signed.pub rsa.pub");
    host.write("/home/ops/.ssh/authorized_keys", format!("cert-authority {}", lab.sh("cat authority.pub")));
    lab.assert_runs_as("one --private-key signed", "ops");
    lab.assert_runs_as("one --private-key rsa", "ops");
    lab.sh("mv signed-cert.pub elsewhere");
    lab.assert_fails("one --private-key signed", UNREACHABLE, "permission denied");
    lab.assert_runs_as("one --private-key signed --ssh-extra-args '-o CertificateFile=elsewhere'", "ops");
}

fn agent(lab: &Lab, host: &Host) {
    let socket = lab.home().join("agent");
    let _agent = Running::start(lab.command("ssh-agent").arg("-Da").arg(&socket), b"");
    wait_until("the agent listens", || socket.exists());
    lab.sh("SSH_AUTH_SOCK=agent ssh-add -q signed rsa; rm signed rsa rsa-cert.pub");
    let run = |arguments: &[&str]| {
        let mut command = lab.quorate_command(&[&["run", "one", "-T100", "-a", "ssh-add -l"], arguments].concat());
        Running::start(command.env("SSH_AUTH_SOCK", &socket), b"").wait()
    };
    run(&[]).assert_code(FAILED).assert_says("Could not open a connection to your authentication agent");
    run(&["--ssh-extra-args", "-o ForwardAgent=yes"]).assert_code(0).assert_says("RSA-CERT");
    run(&["--ssh-extra-args", "-o IdentitiesOnly=yes"]).assert_code(UNREACHABLE);
    run(&["--ssh-extra-args", "-A -o IdentitiesOnly=yes -i signed -o CertificateFile=elsewhere"]).assert_code(0);
    authorize(lab, host, "rsa.pub");
    lab.assert_runs_as("one --ssh-extra-args '-o IdentityAgent=~/agent'", "ops");
}

fn passwords(lab: &Lab, host: &Host) {
    set_password(host, "ops");
    lab.write("password", format!("{PASSWORD}\r\n"));
    lab.assert_fails("two", UNREACHABLE, "permission denied");
    lab.assert_runs_as("two --connection-password-file password", "ops");
    lab.line_on_terminal("run two -k -a true", &format!("{PASSWORD}\n")).assert_code(0);
    let refused = lab.assert_fails("two -e ansible_ssh_pass=hunter2", UNREACHABLE, "the password");
    assert!(!refused.says("hunter2"), "{refused}");

    authorize(lab, host, ".ssh/id_ed25519.pub");
    configure_sshd(host, "KbdInteractiveAuthentication yes\nAuthenticationMethods keyboard-interactive,publickey\n");
    lab.assert_fails("two", UNREACHABLE, "permission denied");
    lab.assert_runs_as("two --connection-password-file password", "ops");
}
