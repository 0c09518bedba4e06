//! Playbooks, through the real binary. The tests in `lab` need real hosts or a real Ansible, and the others need neither.

#![cfg(test)]

#[macro_use]
mod cases;
mod callbacks;
mod galaxy;
mod growth;
mod lab;
mod probes;
mod refusals;
mod rpm;
mod settings;
mod support;
mod time_limits;
mod vault;

use support::Project;

#[test]
fn under_the_free_strategy_no_host_waits_for_another() {
    let playbook = "
- hosts: web
  strategy: free
  gather_facts: false
  tasks:
    - command: test -e {{ playbook_dir }}/done
      when: inventory_hostname == 'a'
      retries: 600
      delay: 0.1
    - command: touch {{ playbook_dir }}/done
      notify: last
  handlers:
    - {name: last, debug: {msg: 'handled {{ inventory_hostname }}'}}
";
    Project::new(playbook).quorate(&[]).assert_code(0).assert_says("handled a").assert_says("handled b");
}

#[test]
fn a_throttled_task_runs_on_one_host_at_a_time() {
    let playbook = "
- hosts: all
  gather_facts: false
  tasks:
    - shell: mkdir {{ playbook_dir }}/busy && sleep 0.2 && rmdir {{ playbook_dir }}/busy
      throttle: 1
";
    Project::new(playbook).quorate(&[]).assert_code(0);
}

#[test]
fn json_holds_every_result_and_diff() {
    let playbook = "
- name: first
  hosts: web
  gather_facts: false
  tasks:
    - {name: write, copy: {content: \"new\\n\", dest: '{{ playbook_dir }}/old'}}
    - {name: stop, fail: {msg: 'no {{ inventory_hostname }}'}, when: inventory_hostname == 'b'}
-- old --
old
";
    let project = Project::new(playbook);
    let run = project.quorate(&["--json", "--check", "--diff"]).assert_code(2).json();
    let tasks = &run["plays"][0]["tasks"];
    assert_eq!(run["plays"][0]["play"]["name"], "first");
    assert!(tasks[0]["hosts"]["a"]["diff"].as_str().is_some_and(|diff| diff.ends_with("-old\n+new\n")), "{run}");
    assert_eq!(tasks[1]["hosts"]["a"]["skipped"], true);
    assert_eq!(tasks[1]["hosts"]["b"]["msg"], "no b");
    assert_eq!(run["stats"]["b"]["failures"], 1);
    project.quorate(&["--check", "--diff"]).assert_says("@@ -1 +1 @@\n-old\n+new\n");
    assert_eq!(std::fs::read_to_string(project.path("old")).ok().as_deref(), Some("old\n"));
}

#[test]
fn edits_delegated_to_one_file_are_all_kept() {
    let project = Project::new(
        "
- hosts: all
  gather_facts: false
  tasks:
    - lineinfile: {path: '{{ playbook_dir }}/list', line: '{{ inventory_hostname }}{{ item }}', create: true}
      loop: [1, 2, 3, 4]
      delegate_to: localhost
",
    );
    project.quorate(&[]).assert_code(0);
    assert_eq!(std::fs::read_to_string(project.path("list")).unwrap().lines().count(), 12);
}

#[test]
fn a_module_of_a_collection_is_not_taken_for_the_built_in_one_of_its_name() {
    let module = |name| {
        let path = format!(".ansible/collections/ansible_collections/my/own/plugins/modules/{name}.sh");
        format!("-- {path} --\n#!/bin/sh\n# WANT_JSON\necho '{{\"changed\": true}}'\n")
    };
    let playbook = "- {hosts: web, gather_facts: false, tasks: [my.own.pause: {}, my.own.etcd_member: {}]}\n";
    let run = Project::new(&[playbook, &module("pause"), &module("etcd_member")].concat()).quorate(&["--json"]);
    let stats = &run.assert_code(0).json()["stats"];
    assert!(stats["a"]["changed"] == 2 && stats["b"]["changed"] == 2, "{stats}");
}
