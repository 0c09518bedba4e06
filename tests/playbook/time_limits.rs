//! A task that runs out of time leaves no process behind.

use std::fs;

use crate::support::Project;

#[test]
fn a_timeout_ends_the_processes_of_any_module_and_of_each_item() {
    let archive = "
- hosts: a
  gather_facts: false
  ignore_errors: true
  tasks:
    - {shell: 'sh hang {{ item }}', loop: [first, second], timeout: 2, register: looped}
    - {script: hang script, timeout: 2}
    - {copy: {content: x, dest: copied, validate: 'sh hang validate %s'}, timeout: 2}
    - {copy: {content: x, dest: copied, validate: 'sh hang async %s'}, async: 2}
    - {wait_for: {path: never}, timeout: 1, register: waited}
    - {command: 'true', timeout: 600}
    - {assert: {that: ['looped.results[1].timedout.period == 2', waited.timedout.period == 1]}, ignore_errors: false}
-- hang --
#!/bin/sh
sleep 600 &
echo $! >$1.pid
wait
";
    let project = Project::new(archive);
    project.quorate(&[]).assert_code(0).assert_says("ignored=5");
    for name in ["first", "second", "script", "validate", "async"] {
        let child = fs::read_to_string(project.path(&format!("{name}.pid"))).unwrap();
        let state = || fs::read_to_string(format!("/proc/{}/stat", child.trim()));
        lab::wait_until(&format!("the child of {name} is gone"), || !state().is_ok_and(|stat| !stat.contains(") Z ")));
    }
    assert!(!project.path("copied").exists());
}
