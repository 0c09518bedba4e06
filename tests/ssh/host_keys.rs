//! known_hosts.

use lab::{Host, Lab};

use crate::support::*;

const ACCEPT_NEW: &str = "--ssh-extra-args '-o StrictHostKeyChecking=accept-new'";
const UNCHECKED: &str = "-e ansible_host_key_checking=false";

#[test]
fn host_keys_are_judged_as_openssh_judges_them() {
    let lab = lab::require!();
    let hosts = lab.boot(&["one", "two"]);
    write_bare_inventory(&lab, &hosts);
    unknown_keys(&lab, &hosts);
    changed_keys(&lab, &hosts[0], &hosts[1].public_key());
    kinds_of_entry(&lab, &hosts[0], &hosts[1].public_key());
}

fn unknown_keys(lab: &Lab, hosts: &[Host]) {
    lab.write(".ssh/known_hosts", "# no final newline");
    let fingerprint = hosts[0].sh("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2");
    lab.assert_fails("one", UNREACHABLE, "StrictHostKeyChecking=accept-new").assert_says(fingerprint.trim());
    lab.line_on_terminal("run one -a true", "n\n").assert_code(UNREACHABLE).assert_says("was not accepted");
    assert_eq!(lab.sh("cat .ssh/known_hosts"), "# no final newline");

    let asked = lab.line_on_terminal("run all -a true", "y\n").assert_code(0).assert_says(fingerprint.trim());
    assert_eq!(asked.stdout.matches("[y/N]").count(), 1, "{asked}");
    lab.assert_runs_as("all", "ops");

    lab.sh("rm .ssh/known_hosts");
    lab.assert_runs_as(&format!("all {ACCEPT_NEW} --ssh-common-args '-o HashKnownHosts=yes'"), "ops");
    assert!(lab.sh(&format!("ssh-keygen -f .ssh/known_hosts -F {}", hosts[1].address())).contains("\n|1|"));
}

fn changed_keys(lab: &Lab, host: &Host, other_key: &str) {
    let entries = format!("\n{} {other_key}\n", host.address());
    lab.write(".ssh/known_hosts", &entries);
    lab.assert_fails("one", UNREACHABLE, "has changed").assert_says("known_hosts:2").assert_says("ssh-keygen -f");
    lab.assert_fails(&format!("one {ACCEPT_NEW}"), UNREACHABLE, "has changed");
    lab.assert_runs_as(&format!("one {UNCHECKED}"), "ops").assert_says("warning: the host key");

    set_password(host, "ops");
    lab.write("password", PASSWORD);
    let by_password = "--connection-password-file password --ssh-extra-args '-o PubkeyAuthentication=no'";
    lab.assert_fails(&format!("one {UNCHECKED} {by_password}"), UNREACHABLE, "no key or password to try");
    lab.assert_fails(&format!("one {UNCHECKED} -b --become-password-file password"), FAILED, "no password is sent");
    assert_eq!(lab.sh("cat .ssh/known_hosts"), entries);
}

fn kinds_of_entry(lab: &Lab, host: &Host, other_key: &str) {
    let (address, key) = (host.address(), host.public_key());
    host.sh(&format!(
        "cd /etc/ssh; for name in authority second; do ssh-keygen -qN '' -t ecdsa -f $name; done
         ssh-keygen -qs authority -I valid -h -n {address} ssh_host_ed25519_key.pub"
    ));
    let certificate = "HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub\n";
    let settings = format!("HostKey /etc/ssh/ssh_host_ed25519_key\nHostKey /etc/ssh/second\n{certificate}");
    configure_sshd(host, &settings);
    let [authority, second] = ["authority", "second"].map(|name| host.read(&format!("/etc/ssh/{name}.pub")));
    let judge = |entries: &str, options: &str, refusal: Option<&str>| {
        let file = lab.write(".ssh/known_hosts", entries);
        let ssh = format!("ssh -F none -o BatchMode=yes -o UpdateHostKeys=no -o UserKnownHostsFile={file:?} {options}");
        let openssh = lab.run("sh", &["-c", &format!("{ssh} -i .ssh/id_ed25519 ops@{address} true")]);
        assert_eq!(openssh.code == Some(0), refusal.is_none(), "{entries}\n{openssh}");
        let line = format!("one --ssh-extra-args '{options}'");
        refusal.map_or_else(|| lab.assert_runs_as(&line, "ops"), |text| lab.assert_fails(&line, UNREACHABLE, text));
    };
    let trusts_authority = format!("@cert-authority * {authority}");
    for (entries, refusal) in [
        (format!("garbage\nother,{address}\t{key} a comment\r\n"), None),
        (format!("?*.* {key}"), None),
        (format!("{address} {other_key}\n{address} {key}"), None),
        (format!("{address} {second}"), None),
        (format!("*,!{address} {key}"), Some("is not in")),
        (format!("{address}0 {key}\n[{address}]:2222 {key}"), Some("is not in")),
        (format!("{address} {key}\n@revoked * {key}"), Some("is revoked by")),
        (trusts_authority.clone(), None),
        (format!("@cert-authority *.example {authority}"), Some("is not in")),
        (format!("@cert-authority * {key}"), Some("is not in")),
        (format!("{trusts_authority}@revoked * {authority}"), Some("is revoked by")),
    ] {
        judge(&entries, "", refusal);
    }
    judge(&format!("alias {key}"), "-o HostKeyAlias=alias", None);
    judge(&trusts_authority, "-o HostKeyAlias=alias", Some("made out to another name"));
    judge(
        &format!("{address} {key}"),
        &format!("-o RevokedHostKeys={:?}", lab.write("revoked", &key)),
        Some("is revoked"),
    );

    host.sh(&format!(
        "cd /etc/ssh; ssh-keygen -qs authority -I old -h -n {address} -V -2d:-1d ssh_host_ed25519_key.pub"
    ));
    configure_sshd(host, &settings);
    judge(&trusts_authority, "", Some("has expired"));
}
