//! Long loops, many batches and much output give the right values, within stated limits.

use crate::support::Project;

#[test]
fn each_batch_sees_the_hosts_that_are_left() {
    let archive = "
- hosts: all
  gather_facts: false
  serial: 2
  tasks:
    - {fail: {}, when: inventory_hostname == 'a'}
    - {meta: end_host, when: inventory_hostname == 'c'}
    - debug:
        msg: '{{ inventory_hostname }} sees {{ [ansible_play_hosts_all, ansible_play_hosts, ansible_play_batch] | map(\"join\") | join(\" \") }}.'
-- inventory --
a
b
c
d
e
";
    Project::new(archive)
        .quorate(&[])
        .assert_code(2)
        .assert_says("b sees abcde bcde b.")
        .assert_says("d sees abcde bde d.")
        .assert_says("e sees abcde bcde e.");
}

#[test]
fn each_item_of_a_loop_keeps_the_facts_that_it_set() {
    let playbook = "
- hosts: a
  gather_facts: false
  tasks:
    - set_fact:
        numbers: '{{ numbers | default([]) + [item] }}'
        squares: '{{ squares | default({}) | combine({item | string: item * item}) }}'
        word: '{{ word | default(\"\") }}x'
      loop: '{{ range(300) }}'
      register: all
    - assert:
        that:
          - numbers == range(300) | list
          - \"all.results[1].ansible_facts == {'numbers': [0, 1], 'squares': {'0': 0, '1': 1}, 'word': 'xx'}\"
          - all.results[280].ansible_facts.squares | length == 281
          - all.results | map(attribute='ansible_facts.numbers') | map('last') | list == numbers
";
    let run = Project::new(playbook).quorate(&["--json"]).assert_code(0).json();
    assert_eq!(
        run["plays"][0]["tasks"][0]["hosts"]["a"]["results"][2]["ansible_facts"],
        serde_json::json!({"numbers": [0, 1, 2], "squares": {"0": 0, "1": 1, "2": 4}, "word": "xxx"})
    );
}

#[test]
fn long_output_has_all_its_lines() {
    let playbook = "
- hosts: a
  gather_facts: false
  tasks:
    - {command: seq 300000, register: out}
    - assert: {that: [out is changed, out.stdout_lines | length == 300000, \"out.stdout_lines[-2] == '299999'\"]}
";
    let run = Project::new(playbook).quorate(&["--json"]).assert_code(0).json();
    assert_eq!(run["plays"][0]["tasks"][0]["hosts"]["a"]["stdout_lines"][299_999], "300000");
}

#[test]
fn endless_output_fails_the_task_and_ends_the_command() {
    let playbook = "
- hosts: a
  gather_facts: false
  tasks:
    - shell: echo $$ >{{ item }}.pid; trap '' PIPE; yes >&{{ item }}; sleep 600
      loop: [1, 2]
      ignore_errors: true
      register: endless
    - {command: echo still here, register: next}
    - assert:
        that:
          - endless.results | selectattr('msg', 'search', 'more than the limit of 256 MiB') | length == 2
          - next.stdout == 'still here'
";
    let project = Project::new(playbook);
    project.quorate(&[]).assert_code(0);
    for name in ["1.pid", "2.pid"] {
        let state = || std::fs::read_to_string(format!("/proc/{}/stat", project.read(name).trim()));
        lab::wait_until("the command is gone", || !state().is_ok_and(|stat| !stat.contains(") Z ")));
    }
}

#[test]
fn a_fact_that_nests_without_end_fails_at_its_task() {
    let playbook = "
- hosts: a
  gather_facts: false
  tasks:
    - set_fact: {deep: '{{ [deep | default(0)] }}'}
      loop: '{{ range(202) }}'
";
    Project::new(playbook)
        .quorate(&[])
        .assert_code(2)
        .assert_says("site.yml:5: deep: a value is nested deeper than the limit of 200 levels");
}
