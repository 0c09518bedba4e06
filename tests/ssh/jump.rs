//! Bastions.

use crate::support::*;

#[test]
fn hosts_behind_a_bastion_share_one_login_to_it() {
    let lab = lab::require!();
    let hosts = lab.boot(&["bastion", "one", "two"]);
    let (bastion, outer, inner) = (&hosts[0], hosts[0].address(), hosts[1].address());
    write_bare_inventory(&lab, &hosts[1..]);
    lab.operator_firewall(&format!("oif eth0 ip daddr != {outer} meta l4proto tcp reject with tcp reset"));
    lab.assert_fails("one", UNREACHABLE, "connection refused");

    let through = |options: &str| {
        let before = logins(bastion);
        lab.assert_runs_as(&format!("all --ssh-common-args '{options}'"), "ops");
        logins(bastion) - before
    };
    assert_eq!(through(&format!("-o ProxyJump=ops@{outer}:22")), 1);
    assert_eq!(through(&format!("-J ssh://ops@{outer},ops@{inner}")), 1);
    assert_eq!(through(&format!("-o ProxyCommand=\"ssh -qW %h:%p -i ~/.ssh/id_ed25519 ops@{outer}\"")), 1);
    assert_eq!(through(&format!("-o ProxyCommand=\"ssh -l ops {outer} nc %h %p\"")), 1);
    let identity =
        format!("-F none -i .ssh/id_ed25519 -o UserKnownHostsFile={}/.ssh/known_hosts", lab.home().display());
    assert_eq!(through(&format!("-o ProxyCommand=\"env ssh {identity} -W %h:%p ops@{outer}\"")), 2);

    let gate = format!("Host gate\n  HostName {outer}\n  User ops\n");
    lab.write(".ssh/config", format!("{gate}  ProxyJump none\nHost *\n  ProxyJump gate\n"));
    assert_eq!(through(""), 1);
    lab.assert_fails("one -e ansible_port=9", UNREACHABLE, "from jump host");
    configure_sshd(bastion, "AllowTcpForwarding no\n");
    assert_eq!(through(""), 1);

    lab.assert_fails("all --ssh-common-args '-J nobody@gate'", UNREACHABLE, "jump host gate: permission denied");
    lab.assert_fails("one --ssh-common-args '-o ProxyCommand=\"ls /missing\"'", UNREACHABLE, "No such file");
    let hostile = r#"one -e '{"ansible_host": "$(touch owned)"}' --ssh-common-args '-o ProxyCommand="echo %h"'"#;
    lab.assert_fails(hostile, UNREACHABLE, "cannot go into a ProxyCommand");
    assert!(!lab.home().join("owned").exists());
    lab.write(".ssh/config", format!("{gate}Host *\n  ProxyJump gate\n"));
    lab.assert_fails("one", UNREACHABLE, "go in a circle");
}
