//! Modules that are not quorate's own.

use std::fs;
use std::path::Path;
use std::process::Command;

use lab::{Finished, Lab, Running};

use super::contest::agree_with_python;
use crate::support::Project;

#[test]
fn every_kind_runs_as_under_ansible() {
    agree_with_python(include_str!("cases/external.txt"));
}

/// Runs `site.yml` on this machine, with only `programs` and a few utilities on `PATH`.
fn play(project: &Project, programs: &Path, arguments: &[&str]) -> Finished {
    let bare = project.path("bin");
    fs::create_dir_all(&bare).expect("the project is writable");
    for name in ["cat", "chmod", "dd", "mktemp", "rm", "touch"] {
        let _ = std::os::unix::fs::symlink(Path::new("/bin").join(name), bare.join(name));
    }
    let mut command = Command::new(Lab::quorate_binary());
    command.args(["playbook", "-i", "inventory", "--limit", "a", "site.yml"]).args(arguments);
    command.current_dir(project.path("")).env_clear().env("HOME", project.path(""));
    Running::start(command.env("PATH", format!("{}:{}", programs.display(), bare.display())), b"").wait()
}

const LEGACY: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - command: touch touched
    - old: name="it's é" count=2
      register: old
    - assert: {that: 'old.said == "it''s é, 3"'}
-- library/old.py --
#!/usr/bin/python
from ansible.module_utils.basic import *

module = AnsibleModule(argument_spec={"name": {}, "count": {"type": "int"}})
module.exit_json(said="%s, %d" % (module.params["name"], module.params["count"] + 1))
"#;

#[test]
fn a_python_module_needs_an_ansible_of_any_age() {
    let Some(ansible) = lab::assets::ansible_1_9() else { return };
    let project = Project::new(LEGACY);

    let nowhere = Path::new("/nonexistent");
    play(&project, nowhere, &["--syntax-check"]).assert_code(0).assert_says("needs Ansible's module_utils");
    let refused = play(&project, nowhere, &[]).assert_says("the module `old` cannot run");
    assert_ne!(refused.code, Some(0));
    assert!(!project.path("touched").exists(), "a host was touched first");

    play(&project, &ansible, &[]).assert_code(0);
}

#[test]
fn what_cannot_run_is_named_while_loading() {
    let Some(ansible) = lab::assets::ansible() else { return };
    let cases = [
        ("lineinfle", 4, "did you mean `lineinfile`?"),
        ("no.such.module", 4, "the collection no.such"),
        ("lvol", 0, "the module `lvol` cannot run"),
    ];
    for (name, code, remark) in cases {
        let project = Project::new(&format!("- hosts: all\n  tasks:\n    - {name}: {{}}\n"));
        play(&project, &ansible, &["--syntax-check"]).assert_code(code).assert_says(remark);
    }
}
