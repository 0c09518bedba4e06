//! Settings and flags that change how tasks run.

use crate::support::Project;

#[test]
fn cached_facts_last_until_they_are_flushed() {
    let project = Project::new(
        r#"
- hosts: a
  gather_facts: false
  tasks:
    - debug: {msg: "seen {{ kept | default('nothing') }} {{ hostvars.b.theirs | default('nothing') }}"}
    - set_fact: {kept: "{{ '{{ text }}' }}", cacheable: true}
-- ansible.cfg --
[defaults]
fact_caching = jsonfile
fact_caching_connection = facts
-- facts/s1_b --
{"__payload__": "{\"theirs\": {\"value\": 7, \"tags\": [], \"__ansible_type\": \"_AnsibleTaggedInt\"}}"}
-- facts/c --
{"cut
"#,
    );
    project.quorate(&[]).assert_code(0).assert_says("seen nothing 7").assert_says("facts/c: ");
    project.quorate(&[]).assert_says("seen {{ text }} 7");
    project.quorate(&["--flush"]).assert_says("seen nothing nothing");
}

#[test]
fn private_role_vars_keeps_a_roles_variables_to_itself() {
    let project = Project::new(
        "
- {hosts: a, gather_facts: false, roles: [cache, web]}
-- roles/cache/vars/main.yml --
port: 6379
-- roles/web/defaults/main.yml --
port: 80
-- roles/web/tasks/main.yml --
- debug: {msg: 'port {{ port }}'}
",
    );
    let run = |value| {
        project.command(&["playbook", "-i", "inventory", "site.yml"], &[("ANSIBLE_PRIVATE_ROLE_VARS", value)], b"")
    };
    run("no").assert_says("port 6379");
    run("yes").assert_says("port 80");
}

#[test]
fn an_older_version_is_reported_and_reads_lists_from_text() {
    let project = Project::new(
        r#"
- hosts: a
  gather_facts: false
  vars: {one: 1, built: "[{{ one }}, 2]", json: "{{ [one] | to_json }}", same: "{{ json }}"}
  tasks:
    - assert: {that: "ansible_version.full is version('2.18', '<')"}
    - assert: {that: "built == [1, 2] and json is string and same is string"}
"#,
    );
    let run = |version| {
        project.command(&["playbook", "-i", "inventory", "site.yml"], &[("QUORATE_ANSIBLE_VERSION", version)], b"")
    };
    project.quorate(&[]).assert_code(2).assert_says("set QUORATE_ANSIBLE_VERSION");
    run("2.17.3").assert_code(0);
    run("latest").assert_code(1).assert_says("such as 2.18");
}

#[test]
fn an_ad_hoc_task_takes_ansibles_flags_and_settings() {
    let project = Project::new("-- site/group_vars/all.yml --\nword: found\n");
    let run = |flags: &[&str], variables| {
        project.command(&[&["run", "a", "-i", "inventory", "-m", "shell"], flags].concat(), variables, b"")
    };
    let variables = [("ANSIBLE_EXECUTABLE", "/bin/bash"), ("ANSIBLE_LOG_PATH", "log"), ("ANSIBLE_SU", "1")];
    run(&["-a", "echo {{ word }} $0", "--playbook-dir", "site", "--tree", "out"], &variables)
        .assert_code(0)
        .assert_says("ANSIBLE_SU: quorate does not support this setting");
    assert!(project.read("out/a").contains(r#""stdout": "found /bin/bash""#));
    assert!(project.read("log").contains("found /bin/bash"));
    run(&["-a", "sleep 60", "-B", "1", "-P", "1"], &[]).assert_code(2).assert_says("did not complete");
}

#[test]
fn a_plugin_that_is_broken_or_dies_is_named() {
    let project = |source: &str| {
        let playbook = "- {hosts: a, gather_facts: false, tasks: [{debug: {msg: '{{ 1 | own }}'}}]}";
        Project::new(&format!("{playbook}\n-- filter_plugins/own.py --\n{source}\n"))
    };
    project("import absent").quorate(&[]).assert_code(4).assert_says("own.py: No module named 'absent'");
    let exits = "import os\nclass FilterModule:\n  def filters(self): print('noise'); return {'own': os._exit}";
    project(exits).quorate(&[]).assert_code(2).assert_says("the filter plugin 'own': Python ended without an answer");
}

#[test]
fn spaces_that_yaml_does_not_take_are_named() {
    let says = |text: &str, words| {
        let playbook = "- {hosts: a, gather_facts: false, vars_files: [vars.yml], tasks: [ping: ]}";
        Project::new(&format!("{playbook}\n-- vars.yml --\n{text}")).quorate(&[]).assert_says(words);
    };
    for text in ["a: 1\nb:\u{a0}2\n", "a: 1\nb:\u{a0}2\nc: 3\n", "a:\n  - b:\u{a0}2\n", "a:\n\u{a0}\u{a0}b: 2\n"] {
        says(text, "vars.yml:2: there is a no-break space");
    }
    for text in ["a:\n\tb: 2\n", "a:\n\t- b\nc: 3\n", "a: 1\n\tb: 2\n"] {
        says(text, "vars.yml:2: invalid YAML: this line is indented with a tab");
    }
    says("a: Note:\u{a0}French\nb: |\n  c:\u{a0}d\n", "ok=1");
}
