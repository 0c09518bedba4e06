//! What needs real hosts: become, delegation, lost hosts and reboots.

use std::time::Duration;

use lab::Image;

use crate::probes::round_trips;
use crate::support::{Transcript, unpack};

#[test]
fn become_delegation_and_unreachable_hosts() {
    let lab = lab::require!();
    let Some(ansible) = lab::assets::ansible() else { return };
    let hosts = lab.boot_image(Image { python: true, ..Image::default() }, &["one", "two", "down"]);
    lab.write_inventory(&[("fleet", &hosts)]);
    hosts[2].firewall("tcp dport 22 reject with tcp reset");
    for (name, content) in unpack(include_str!("../cases/hosts.txt")) {
        lab.write(name, content);
    }
    let theirs = lab.run(ansible.join("ansible-playbook"), &["-i", "inventory", "site.yml"]);
    Transcript::assert_same(&lab.quorate(&["playbook", "site.yml"]).assert_code(4), &theirs);

    let legacy = lab.quorate(&["playbook", "legacy.yml"]).assert_code(0);
    legacy.assert_says("root nobody ops");
}

#[test]
fn hosts_without_python_are_named_before_anything_changes() {
    let lab = lab::require!();
    let mut hosts = lab.boot(&["bare", "down"]);
    hosts.extend(lab.boot_image(Image { python: true, ..Image::default() }, &["full"]));
    lab.write_inventory(&[("fleet", &hosts)]);
    hosts[1].firewall("tcp dport 22 reject with tcp reset");
    lab.write("library/own.py", "#!/usr/bin/python\n# WANT_JSON\nprint('{}')\n");
    lab.write("more.yml", "- own:");
    lab.write("site.yml", "- {hosts: all, gather_facts: false, tasks: [ping: , include_tasks: more.yml]}");
    let run = lab.quorate(&["playbook", "site.yml"]).assert_code(4);
    run.assert_says("more.yml:1: the module `own` needs python3, which is missing on bare;").assert_says("ok: [full]");
}

#[test]
fn a_timeout_ends_processes_under_become() {
    let lab = lab::require!();
    let hosts = lab.boot(&["one"]);
    lab.write_inventory(&[("fleet", &hosts)]);
    let task = "{shell: 'sleep 600 & echo $! >/run/child; wait', timeout: 4, become: true}";
    lab.write("site.yml", format!("- {{hosts: one, gather_facts: false, tasks: [{task}]}}"));
    lab.quorate(&["playbook", "site.yml"]).assert_code(2).assert_says("Timed out after 4");
    let child = hosts[0].sh("cat /run/child");
    lab::wait_until("the child is gone", || hosts[0].try_sh(&format!("kill -0 {child}")).code != Some(0));
}

#[test]
fn probes_share_a_round_trip_under_become() {
    let lab = lab::require!();
    let hosts = lab.boot(&["one"]);
    lab.write_inventory(&[("fleet", &hosts)]);
    let playbook = r#"
- hosts: one
  become: true
  gather_facts: false
  tasks:
    - group: {name: app}
    - user: {name: app, group: app, create_home: false}
    - copy: {dest: /etc/systemd/system/app.service, content: "[Service]\nUser=app\nExecStart=/bin/sleep 600\n"}
    - service: {name: app, state: started}
    - {systemd: {name: app}, register: unit}
    - assert: {that: unit.status.ActiveState == 'active'}
    - {stat: {path: "{{ item }}"}, loop: [/etc, /usr, /run], become_user: app}
"#;
    lab.write("site.yml", playbook);
    lab.quorate(&["playbook", "site.yml"]).assert_code(0).assert_says("changed=4 ");
    let again = lab.quorate(&["playbook", "site.yml", "-vvv"]).assert_code(0).assert_says("changed=0 ");
    assert_eq!(round_trips(&again), [5, 3]);

    let removal = "
    - service: {name: app, state: stopped}
    - {stat: {path: '{{ item }}'}, loop: [/etc, /usr, /run], become_user: app}
    - user: {name: app, state: absent}
";
    lab.write("site.yml", format!("{playbook}{removal}"));
    lab.quorate(&["playbook", "site.yml"]).assert_code(0).assert_says("changed=2 ");
}

#[test]
fn a_play_goes_on_after_a_reboot() {
    let lab = lab::require!();
    let hosts = lab.boot(&["one"]);
    lab.write_inventory(&[("fleet", &hosts)]);
    let playbook = "
- hosts: one
  become: true
  gather_facts: false
  tasks:
    - command: touch /run/before
    - {reboot: {}, check_mode: true}
    - command: test -e /run/before
    - {reboot: {reboot_command: 'false'}, register: refused, failed_when: refused.rebooted}
    - {reboot: {reboot_timeout: 120}, register: rebooted}
    - wait_for_connection:
    - command: test ! -e /run/before
    - assert: {that: rebooted.rebooted}
";
    lab.write("site.yml", playbook);
    let running = lab.start_quorate(&["playbook", "site.yml"]);
    // A lab host that is told to reboot only halts.
    lab::wait_until("the host goes down", || hosts[0].connect(22, Duration::from_secs(5)).is_err());
    hosts[0].power_off();
    hosts[0].power_on();
    running.wait().assert_code(0);
}

#[test]
fn each_task_has_the_groups_limits_and_sudo_rules_of_a_new_login() {
    let lab = lab::require!();
    let hosts = lab.boot(&["one"]);
    lab.write_inventory(&[("fleet", &hosts)]);
    let playbook = r#"
- hosts: one
  become: true
  gather_facts: false
  vars: {ansible_ssh_args: -o SetEnv=LC_PAPER=C.UTF-8}
  tasks:
    - shell: test "$LC_PAPER" = C.UTF-8
    - user: {name: courier}
    - {command: id, become_user: courier, changed_when: false}
    - user: {name: courier, groups: adm, append: true}
    - {shell: id -Gn | grep -w adm, become_user: courier, changed_when: false}
    - command: userdel courier
    - user: {name: root, groups: adm, append: true}
    - shell: id -Gn | grep -w adm
    - pam_limits: {domain: root, limit_type: soft, limit_item: nofile, value: 777}
    - shell: test "$(ulimit -n)" = 777
    - shell: echo 'ops ALL=(ALL) !ALL' >/etc/sudoers.d/zz
    - {command: 'true', register: refused, failed_when: refused.msg is not search('cannot become root')}
"#;
    lab.write("site.yml", playbook);
    lab.quorate(&["playbook", "site.yml"]).assert_code(0);
}

#[test]
fn a_copy_that_is_cut_leaves_no_partial_file() {
    let lab = lab::require!();
    let hosts = lab.boot(&["one"]);
    lab.write_inventory(&[("fleet", &hosts)]);
    // This stores the start of the file, and takes the rest slowly.
    let slow = r#"#!/bin/sh
case $1 in of=*) head -c 9 >"${1#of=}" ;; *) exec /bin/dd "$@" ;; esac
while [ "$(head -c 65536 | wc -c)" != 0 ]; do sleep 0.1; done
"#;
    hosts[0].write_executable("/usr/local/bin/dd", slow);
    std::fs::File::create(lab.home().join("large")).unwrap().set_len(16 << 20).unwrap();
    let running = lab.start_quorate(&["run", "one", "-b", "-m", "copy", "-a", "src=large dest=/srv/large"]);
    lab::wait_until("the copy has begun", || hosts[0].try_sh("test -s /srv/.quorate.*/large").code == Some(0));
    running.kill();
    lab::wait_until("nothing is left", || hosts[0].sh("ls -A /srv | grep -e quorate -e large || :").is_empty());
}
