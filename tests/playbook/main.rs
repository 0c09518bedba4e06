//! The playbook language, against real Ansible.

#![cfg(test)]

mod hosts;
mod modules;
mod refusals;
mod rpm;
mod support;
mod system_modules;
mod time_limits;

use support::Project;

/// Runs a case under both runners, once for each set of arguments.
#[track_caller]
fn agrees(archive: &str, runs: &[&[&str]]) {
    let Some(ansible) = lab::assets::ansible() else { return };
    let project = Project::new(archive);
    for arguments in runs {
        let [ours, _] = project.agrees(&ansible, arguments);
        ours.assert_says("PLAY RECAP");
    }
}

#[test]
fn loops_conditions_and_retries() {
    agrees(include_str!("cases/tasks.txt"), &[&["-u", "someone"]]);
}

#[test]
fn blocks_and_handlers() {
    agrees(include_str!("cases/blocks.txt"), &[&[]]);
}

#[test]
fn roles_includes_and_imports() {
    agrees(include_str!("cases/roles.txt"), &[&[]]);
}

#[test]
fn precedence_and_magic_variables() {
    agrees(include_str!("cases/variables.txt"), &[&["-e", "v_extra=extra", "--limit", "a,c,added"]]);
}

#[test]
fn merged_mappings() {
    agrees(include_str!("cases/merge.txt"), &[&[]]);
}

#[test]
fn batches_and_failures() {
    let runs = ["serial", "percentage", "fatal", "once", "whole", "ends,force,cleared"].map(|tag| ["--tags", tag]);
    agrees(include_str!("cases/failures.txt"), &runs.each_ref().map(|run| &run[..]));
}

#[test]
fn tags_and_starting_points() {
    let runs: &[&[&str]] = &[
        &[],
        &["--tags", "red,inner", "--skip-tags", "blue"],
        &["--tags", "untagged", "-t", "rare", "--skip-tags", "always"],
        &["--tags", "tagged", "--check"],
        &["--start-at-task", "paint : *coat"],
    ];
    agrees(include_str!("cases/tags.txt"), runs);
}

#[test]
fn listings() {
    let Some(ansible) = lab::assets::ansible() else { return };
    let project = Project::new(include_str!("cases/tags.txt"));
    for arguments in [&["--list-tasks", "--list-tags", "--list-hosts"][..], &["--syntax-check"]] {
        let [ours, theirs] = project.agrees(&ansible, arguments);
        assert_eq!(ours.stdout, theirs.stdout);
    }
}

#[test]
fn the_dialect_of_1_9() {
    let Some(ansible) = lab::assets::ansible_1_9() else { return };
    let project = Project::new(include_str!("cases/legacy.txt"));
    for arguments in [&[][..], &["--tags", "app"]] {
        let [ours, _] = project.agrees(&ansible, arguments);
        ours.assert_code(0);
    }
}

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
