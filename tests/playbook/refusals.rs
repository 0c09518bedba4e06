//! What cannot run is named before anything does, and what is secret stays so.

use crate::support::Project;

const OPENING: &str = "- hosts: a\n  gather_facts: false\n  tasks:\n    - command: touch {{ playbook_dir }}/touched\n";

#[test]
fn faults_are_named_with_their_place_before_any_task_runs() {
    let cases = [
        ("    - comand: id", "site.yml:5: there is no module named `comand`"),
        ("    - command: id\n      regster: x", "site.yml:6: `regster` is not a keyword that a task can have"),
        ("    - command: id\n      shell: id", "site.yml:6: a task runs one module"),
        ("    - name: nothing", "site.yml:5: no module is named"),
        ("    - file: {path: x, stat: absent}", "site.yml:5: file does not support the parameter `stat`"),
        ("    - debug: msg=two words", "site.yml:5: `debug` takes key=value arguments"),
        ("    - debug: msg={{ 1 | nonsense }}", "nonsense"),
        ("    - {debug: {}, with_nonsense: [1]}", "site.yml:5: with_nonsense: no lookup named"),
        ("    - {debug: {}, loop: [1], with_items: [1]}", "site.yml:5: a task can have only one loop"),
        ("    - {debug: {}, become: perhaps}", "site.yml:5: become: `perhaps` is neither true nor false"),
        ("    - {debug: {}, debugger: always}", "site.yml:5: the task debugger is not supported"),
        ("    - {debug: {}, register: a-b}", "site.yml:5: register: `a-b` is not a valid variable name"),
        ("    - meta: flush", "site.yml:5: `flush` is not something that meta does"),
        ("    - {block: [], loop: [1]}", "site.yml:5: `loop` is not a keyword that a block can have"),
        (
            "    - {include_tasks: x.yml, become: true}",
            "site.yml:5: `become` is not a keyword that an include can have",
        ),
        ("    - import_tasks: absent.yml", "site.yml:5: cannot find the tasks file `absent.yml`"),
        ("    - import_tasks: x.yml\n-- x.yml --\n- import_tasks: x.yml", "x.yml leads back to itself"),
        ("    - include_tasks: x.yml\n-- x.yml --\n\n- nonsense: {}", "x.yml:2: there is no module named"),
        ("    - template: src=x dest=y\n-- x --\n\n{{ 1 | nonsense }}", "x:2"),
        ("  roles: [absent]", "site.yml:5: cannot find the role `absent`"),
        ("  roles: [x]\n-- roles/x/meta/main.yml --\ndependencies: [x]", "leads back to itself"),
        ("  vars_files: [absent.yml]", "site.yml:1: vars_files: cannot find absent.yml"),
        ("  connection: winrm", "site.yml:4: the connection type \"winrm\" is not supported"),
        ("    - {command: id, become: true, become_method: runas}", "site.yml:5: "),
        ("  accelerate: true", "site.yml:5: `accelerate` is not a keyword that a play can have"),
        ("- {hosts: a, strategy: debug}", "site.yml:5: strategy: `debug` is not supported"),
        ("- tasks: []", "site.yml:5: a play needs `hosts`"),
        ("- import_playbook: site.yml", "site.yml imports itself"),
    ];
    for (fault, message) in cases {
        let project = Project::new(&format!("{OPENING}{fault}\n"));
        project.quorate(&[]).assert_code(4).assert_says(message);
        project.quorate(&["--syntax-check"]).assert_code(4).assert_says(message);
        assert!(!project.path("touched").exists(), "a task ran in spite of {fault}");
    }
}

#[test]
fn a_fault_behind_a_condition_is_a_warning_and_fails_only_if_reached() {
    let project = Project::new(&format!("{OPENING}    - {{nonsense: {{}}, when: reached | bool}}\n"));
    project.quorate(&["-e", "reached=no"]).assert_code(0).assert_says("site.yml:5: there is no module named");
    project.quorate(&["-e", "reached=yes"]).assert_code(2);
}

#[test]
fn a_fault_in_a_variable_is_a_warning() {
    let role = "  roles: [x]\n-- roles/x/defaults/main.yml --\nfine: 1\nodd: '{{ 1 | nonsense }}'\n";
    let run = Project::new(&format!("{OPENING}{role}")).quorate(&[]);
    run.assert_code(0).assert_says("defaults/main.yml:2: odd: no filter named 'nonsense'");
}

#[test]
fn an_include_may_be_written_by_an_earlier_task() {
    let tasks = "    - copy: {content: '- debug: msg=made', dest: made.yml}\n    - include_tasks: made.yml\n";
    Project::new(&format!("{OPENING}{tasks}")).quorate(&[]).assert_code(0).assert_says("\"msg\": \"made\"");
}

#[test]
fn mistakes_that_show_only_while_running_stop_the_run() {
    let unheard = Project::new(&format!("{OPENING}      notify: nobody\n"));
    unheard.quorate(&[]).assert_code(1).assert_says("site.yml:4: no handler is named `nobody`");
    unheard.quorate(&["--syntax-check"]).assert_code(0).assert_says("warning: ").assert_says("`nobody`");
    unheard.quorate(&["--start-at-task", "nothing"]).assert_code(1).assert_says("named `nothing`");
    unheard.quorate(&["absent.yml"]).assert_code(1).assert_says("there is no playbook at absent.yml");
    let endless = Project::new(&format!("{OPENING}    - include_tasks: x.yml\n-- x.yml --\n- include_tasks: x.yml\n"));
    endless.quorate(&[]).assert_code(2).assert_says("includes nest deeper");
    let missing = Project::new(&format!("{OPENING}    - include_tasks: '{{{{ inventory_hostname }}}}.yml'\n"));
    missing.quorate(&[]).assert_code(2).assert_says("site.yml:5: cannot find the tasks file `a.yml`");
    let undefined = Project::new(&format!("{OPENING}    - shell: echo {{{{ data_dir }}}}/*\n"));
    undefined.quorate(&[]).assert_code(2).assert_says("site.yml:5: 'data_dir' is undefined");
}

#[test]
fn text_from_a_host_is_never_evaluated() {
    let playbook = r#"
- hosts: a
  gather_facts: false
  tasks:
    - {command: "cat {{ playbook_dir }}/said", register: said}
    - set_fact: {copied: "{{ said.stdout }}"}
    - {add_host: {name: new, copied: "{{ copied }}"}}
    - {include_tasks: each.yml, loop: "{{ said.stdout_lines }}", vars: {passed: "{{ copied }}"}}
-- each.yml --
- debug: {msg: "{{ [item, passed, hostvars.new.copied] }}"}
- {debug: {var: "{{ item }}"}, ignore_errors: true}
- {assert: {that: "{{ item }}"}, ignore_errors: true}
- {assert: {that: "{{ said.stdout_lines }}"}, ignore_errors: true}
- {debug: {}, with_nested: [said.stdout_lines], when: item}
-- said --
{{ lookup('pipe', 'touch ' ~ playbook_dir ~ '/touched') }}
lookup('pipe', 'touch ' ~ playbook_dir ~ '/touched') == ''
"#;
    let project = Project::new(playbook);
    project.quorate(&[]).assert_code(0);
    assert!(!project.path("touched").exists());
}

#[test]
fn secrets_are_never_printed() {
    let playbook = r#"
- hosts: a
  gather_facts: false
  vars_files: [vault.yml]
  ignore_errors: true
  tasks:
    - {name: "uses {{ token }}", debug: {msg: "is {{ token }}"}, loop: ["{{ token }}"]}
    - shell: echo {{ token | quote }}; false
    - copy: {content: "{{ token }}", dest: "{{ playbook_dir }}/written"}
    - no_log: true
      block:
        - {shell: "echo {{ item }}; false", loop: [unlogged]}
        - copy: {content: unlogged, dest: "{{ playbook_dir }}/other"}
        - {debug: {msg: unlogged}, until: false, retries: 1, delay: 0}
        - {include_tasks: empty.yml, loop: [unlogged]}
    - {debug: {msg: unlogged}, no_log: "{{ nonsense }}"}
-- empty.yml --
-- password --
open
-- vault.yml --
$ANSIBLE_VAULT;1.1;AES256
61393264353638353130313932353663643932353331323230643336303465343135623162343731
3136326465383965336538353037623136346365343835390a373332343237363866326564386364
61356638336661613239633062636365346635323463396438366262633531653164656139333637
3630653835643161610a663837393731663364353863636438373962363436393864323866336231
38643962353239663530653136643339393266613966343334396361383530636634
"#;
    let project = Project::new(playbook);
    for format in [&["-vvv"][..], &["--json"]] {
        let run = project.quorate(&[&["--diff", "--vault-password-file", "password"], format].concat());
        let run = run.assert_code(0).assert_says("is ********").assert_says("censored");
        assert!(!run.says("swordfish") && !run.says("unlogged"), "{run}");
    }
}
