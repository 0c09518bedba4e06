//! Modules that drive a program which the lab's hosts lack, and which `./dev test` installs on this machine.

use crate::support::Project;

#[test]
fn acl_and_synchronize() {
    let playbook = "
- hosts: a
  gather_facts: false
  tasks:
    - shell: mkdir from to && touch from/new to/old
    - {synchronize: {src: from/, dest: to/, delete: true}, check_mode: true, register: tried}
    - {synchronize: {src: from/, dest: to/, delete: true}, loop: [1, 2], register: synchronized}
    - {command: ls to, register: listed}
    - {acl: {path: to/new, etype: user, entity: nobody, permissions: r, state: present}, loop: [1, 2], register: granted}
    - {acl: {path: to/new, entry: 'user:nobody', state: absent}, loop: [1, 2], register: revoked}
    - {synchronize: {src: absent, dest: to/}, register: missing, ignore_errors: true}
    - assert:
        that:
          - tried is changed and listed.stdout == 'new' and missing is failed
          - (synchronized.results + granted.results + revoked.results) | map(attribute='changed') == [true, false] * 3
          - granted.results.0.acl is contains('user:nobody:r--')
";
    Project::new(playbook).quorate(&[]).assert_code(0);
}
