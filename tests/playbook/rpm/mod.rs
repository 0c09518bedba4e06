//! `yum` and `dnf`, against stand-in programs that behave as the real ones are documented to.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::Project;

/// A host with etcd 3.2 installed and 3.3 available, on which `links` lead to the package manager `manager`.
fn host(manager: &str, links: &[&str], tasks: &[&str]) -> Project {
    let tasks = tasks.join(", ");
    let project = Project::new(&format!(
        "- hosts: a
  gather_facts: false
  environment: {{PATH: '{{{{ playbook_dir }}}}/bin:/usr/bin:/bin'}}
  tasks: [{tasks}]
-- installed --
etcd 3.2.0 1.el7
-- available --
etcd 3.3.0 1.el7
flannel 0.7 1.el7
-- bin/rpm --
{}-- bin/{manager} --
{}",
        include_str!("rpm.sh"),
        include_str!("manager.sh")
    ));
    for program in ["rpm", manager] {
        fs::set_permissions(project.path(&format!("bin/{program}")), fs::Permissions::from_mode(0o755)).unwrap();
    }
    links.iter().for_each(|link| symlink(manager, project.path(&format!("bin/{link}"))).unwrap());
    project
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

#[test]
fn a_pattern_that_matches_an_installed_package_is_present() {
    let present = ["{yum: {name: ['etcd*', 'etcd-3.2*', 'et?d.x86_64']}}", "{yum: {name: 'nothing*', state: absent}}"];
    let project = host("yum", &[], &present);
    project.quorate(&[]).assert_code(0).assert_says("changed=0");
    assert!(!project.path("calls").exists(), "yum was run");

    let project = host("yum", &[], &["{yum: {name: ['etcd*', 'flan*']}}"]);
    project.quorate(&[]).assert_code(0).assert_says("changed=1");
    assert_eq!(read(&project, "installed"), "etcd 3.2.0 1.el7\nflannel 0.7 1.el7\n");

    for name in ["etcd*", "*"] {
        let project = host("yum", &[], &[&format!("{{yum: {{name: '{name}', state: latest}}}}")]);
        project.quorate(&[]).assert_code(0).assert_says("changed=1");
        assert_eq!(read(&project, "installed"), "etcd 3.3.0 1.el7\n");
    }
}

#[test]
fn options_are_given_as_each_manager_takes_them() {
    let options = "allowerasing: true, skip_broken: true, security: true, bugfix: true, disable_excludes: all";
    let tasks = [
        format!("{{yum: {{name: [etcd, flannel], state: latest, update_cache: true, {options}}}}}"),
        format!("{{yum: {{name: etcd, state: absent, autoremove: true, {options}}}}}"),
    ];
    let dialects: [(&str, &[&str], &str); 2] = [
        ("dnf5", &["dnf", "yum"], "--setopt=skip_broken=1 --setopt=skip_unavailable=1 --setopt=disable_excludes=* "),
        ("yum", &[], "--skip-broken --disableexcludes=all "),
    ];
    for (manager, links, start) in dialects {
        let project = host(manager, links, &tasks.each_ref().map(String::as_str));
        project.quorate(&[]).assert_code(0).assert_says("changed=2");
        assert_eq!(read(&project, "installed"), "flannel 0.7 1.el7\n");
        let calls = read(&project, "calls");
        assert!(calls.lines().all(|call| call.starts_with(start)), "{calls}");
        assert!(calls.contains("-y update --security --bugfix --allowerasing etcd\n"), "{calls}");
    }
}
