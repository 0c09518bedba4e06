//! The callbacks that `ansible.cfg` can choose, and `log_path`.

use std::fs;

use serde_json::json;

use crate::support::Project;

fn project(settings: &str) -> Project {
    Project::new(&format!(
        r#"
- name: first
  hosts: web
  gather_facts: false
  tasks:
    - {{name: slow, command: sleep 0.3}}
    - {{name: say <it>, debug: {{msg: "one\ntwo \e"}}}}
    - {{name: hidden, fail: {{msg: swordfish}}, no_log: true, ignore_errors: true}}
    - {{set_stats: {{data: {{count: 2, seen: ["{{{{ item }}}}"]}}}}, loop: [x], when: inventory_hostname != 'c'}}
    - {{set_stats: {{data: {{own: 1}}, per_host: true}}}}
    - {{name: stop, fail: {{msg: 'no "b"'}}, when: inventory_hostname == 'b'}}
-- ansible.cfg --
[defaults]
{settings}
"#
    ))
}

#[test]
fn results_can_be_shown_as_yaml() {
    for setting in ["stdout_callback = community.general.yaml", "callback_result_format = yaml"] {
        project(setting).quorate(&[]).assert_says("fatal: [b]: FAILED! =>\n    changed: false\n    msg: no \"b\"\n");
    }
}

#[test]
fn the_json_callback_has_times_and_custom_stats() {
    let run = project("stdout_callback = json\ncallbacks_enabled = profile_tasks").quorate(&[]).assert_code(2).json();
    assert_eq!(run["global_custom_stats"], json!({"count": 4, "seen": ["x", "x"]}));
    assert_eq!(run["custom_stats"], json!({"a": {"own": 1}, "b": {"own": 1}}));
    let duration = &run["plays"][0]["tasks"][0]["task"]["duration"];
    assert!(duration["start"].as_str() < duration["end"].as_str(), "{duration}");
}

#[test]
fn profile_tasks_lists_the_tasks_up_to_its_limit() {
    let settings = "callbacks_enabled = ansible.posix.profile_tasks, slack\nshow_custom_stats = true";
    let run = project(&format!("{settings}\n[callback_profile_tasks]\ntask_output_limit = 2\nsort_order = none"))
        .quorate(&[]);
    let run = run.assert_says("no callback `slack`").assert_says("\tRUN: {\"count\": 4, ");
    let summary: Vec<_> = run.stdout.lines().skip_while(|line| !line.starts_with("====")).skip(1).collect();
    assert!(matches!(summary[..], [first, second] if first.starts_with("slow ---") && second.ends_with('s')), "{run}");
}

#[test]
fn junit_and_the_log_hold_what_was_shown_and_no_more() {
    let project = project("callbacks_enabled = junit\nlog_path = run.log");
    project.quorate(&[]).assert_code(2);
    let file = fs::read_dir(project.path(".ansible.log")).unwrap().next().unwrap().unwrap();
    assert!(file.file_name().to_string_lossy().starts_with("site-"));
    let (report, log) = (fs::read_to_string(file.path()).unwrap(), project.read("run.log"));
    for part in
        [r#"tests="12" failures="1" errors="0""#, r#"name="[a] first: say &lt;it&gt;""#, "message=\"no &quot;b&quot;\""]
    {
        assert!(report.contains(part), "{report}");
    }
    assert!(log.contains("n=quorate | TASK [slow] *") && log.contains("| fatal: [b]"), "{log}");
    assert!(![report, log].concat().contains(['\u{1b}']) && !project.read("run.log").contains("swordfish"));

    let variables = [("JUNIT_OUTPUT_DIR", "/dev/null/reports")];
    project.command(&["playbook", "-i", "inventory", "site.yml", "-l", "a"], &variables, b"").assert_code(1);
}
