//! sudo and su.

use crate::support::*;

#[test]
fn become_works_with_passwords_terminals_and_other_users() {
    let lab = lab::require!();
    let hosts = lab.boot(&["one"]);
    let host = &hosts[0];
    lab.write_inventory(&[("all", &hosts)]);
    host.sh("useradd -m -s /bin/sh app; useradd --badname -M 'odd $(name)'");
    host.sh("cp -r /home/ops/.ssh /root/; usermod -s /bin/bash ops");
    host.write("/home/ops/.bashrc", "echo Welcome; printf 'no newline' >&2\n");

    lab.assert_runs_as("one -b", "root");
    lab.assert_runs_as("one -b -e ansible_become=no", "ops");
    lab.assert_runs_as("one --become-user app", "ops");
    lab.assert_runs_as("one -b --become-user 'odd $(name)'", "odd $(name)");
    lab.assert_runs_as("one -e 'ansible_sudo=yes ansible_sudo_user=app ansible_become_flags=-i'", "app");
    lab.assert_runs_as("one -b -e 'ansible_user=root ansible_become_exe=/missing'", "root");
    host.sh("chmod 700 /home/ops");
    let at_home = "run one -b --become-user app -m shell -a 'pwd >/dev/stderr'";
    lab.line(at_home).assert_code(0).assert_says("/home/app");
    lab.assert_fails("one -b --become-user nobody-here", FAILED, "unknown user");
    lab.assert_fails("one -b --become-method pbrun", FAILED, "is not supported");

    make_sudo_ask(host);
    lab.write("password", PASSWORD);
    lab.write("vault.yml", VAULT);
    lab.write("vault-password", VAULT_PASSWORD);
    let vaulted = "-e @vault.yml --vault-password-file vault-password -e 'ansible_sudo_pass={{vault_sudo_password}}'";
    for terminal_is_required in [false, true] {
        if terminal_is_required {
            require_tty(host);
        }
        lab.assert_fails("one -b", FAILED, "a password is required");
        lab.assert_fails("one -b -e ansible_become_password=hunter2", FAILED, "the password is wrong");
        lab.assert_runs_as(&format!("one -b {vaulted}"), "root");
        lab.assert_runs_as("one -b --become-user app --become-password-file password", "app");
    }
    lab.line_on_terminal("run one -bK -a 'id -u'", &format!("{PASSWORD}\n")).assert_code(0);
    let in_arguments =
        "run one -b --become-password-file password -m shell -a 'cat /proc/*/cmdline | grep -c sec[r]et'";
    lab.line(in_arguments).assert_code(FAILED).assert_says("rc=1\n0\n");
    assert_eq!(host.sh("find /tmp -maxdepth 1 -user ops"), "", "the terminal's pipes are removed");

    set_password(host, "app");
    let su = "one -b --become-method su --become-user app";
    lab.assert_fails(su, FAILED, "a password is required");
    lab.assert_runs_as(&format!("{su} --become-password-file password"), "app");
}
