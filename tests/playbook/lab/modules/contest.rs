//! Runs a list of tasks under Ansible on one host and under quorate on another, and compares everything.
//!
//! quorate runs each task three times: under `--check`, which must predict the change and make none; for real; and
//! again, which must change nothing. A task's first line may end in `# once` if it changes something every time, and
//! in `# except NAME...` for return values that are known to differ.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Finished, Host, Image, Lab, Running};
use serde_json::{Value, json};

use crate::support::unpack;

/// The variable `w`. Any slip in quoting breaks a task, or makes `/injected`.
const WORK: &str = r#"/srv/a b'c"d$(cd ..;cd ..;touch injected)"#;

/// Every name, type, mode, owner, link and content under the working directory.
const SNAPSHOT: &str = r"find . -printf '%p %y %m %u %g %n %l\n' -type f -exec sha1sum {} + | grep -v '~' | sort";

/// Return values that differ from run to run, and Ansible's own bookkeeping.
const VOLATILE: &str = "start end delta elapsed atime ctime mtime inode dev version blocks date diff exception \
    deprecations warnings ansible_facts ansible_job_id results_file invocation extract_results";

pub fn agree(case: &str) {
    contest(case, false);
}

/// For modules that are not quorate's own: its host has Python, and Ansible is on its `PATH`.
pub fn agree_with_python(case: &str) {
    contest(case, true);
}

fn contest(case: &str, has_python: bool) {
    let lab = lab::require!();
    let Some(ansible) = lab::assets::ansible() else { return };
    let hosts = two_hosts(&lab, has_python);
    let mut files = unpack(case);
    let source = files.remove(0).1;
    let tasks: Vec<&str> = source.split("\n- ").skip(1).map(str::trim_end).collect();
    for (name, content) in &files {
        lab.write(name, content);
    }
    let preparation = files.iter().find(|(name, _)| *name == "prepare.sh").map_or("", |(_, script)| script);
    for host in &hosts {
        std::fs::create_dir_all(host.path(WORK)).expect("the host's disk is writable");
        host.sh(&format!("cd /srv/a*; {preparation}"));
    }
    lab.write("theirs.yml", playbook("theirs", &tasks));
    lab.write("ours.yml", playbook("ours", &tasks));

    let mut command = lab.command(ansible.join("ansible-playbook"));
    let theirs = Running::start(command.args(["-i", "inventory", "theirs.yml"]).env("ANSIBLE_PIPELINING", "1"), b"");
    let mut command = lab.quorate_command(&["playbook", "--diff", "ours.yml"]);
    if has_python {
        command.env("PATH", format!("{}:/usr/bin:/bin", ansible.display()));
    }
    let ours = results(Running::start(&mut command, b"").wait());
    let theirs = results(theirs.wait());

    let mut faults = String::new();
    for (index, task) in tasks.iter().enumerate() {
        for fault in compare(task, &ours[index], &theirs[index]["real"]) {
            let _ = writeln!(faults, "{}\n    {fault}", task.lines().next().unwrap_or_default());
        }
    }
    let [our_files, their_files] = hosts.each_ref().map(|host| host.sh(&format!("cd /srv/a*; {SNAPSHOT}")));
    let differences = similar::TextDiff::from_lines(&their_files, &our_files);
    faults += &differences.unified_diff().context_radius(0).header("ansible", "quorate").to_string();
    assert!(faults.is_empty(), "\n{faults}");
    assert_eq!(
        hosts[0].sh("find / -xdev -name injected -o -name '.quorate.*' -o -name 'quorate.????????' -type d"),
        ""
    );
}

/// quorate's, then Ansible's.
fn two_hosts(lab: &Lab, has_python: bool) -> [Host; 2] {
    let hosts = [("ours", has_python), ("theirs", true)].map(|(name, python)| {
        let host = lab.boot_image(Image { python, ..Image::default() }, &[name]).remove(0);
        host.write("/etc/hosts", format!("127.0.0.1 localhost {name}\n"));
        host
    });
    hosts[1].set_variable("ansible_python_interpreter", "/usr/bin/python3");
    lab.write_inventory(&[("fleet", &hosts)]);
    hosts
}

fn remark(task: &str) -> &str {
    task.lines().next().and_then(|line| line.rsplit_once("  # ")).map_or("", |(_, remark)| remark)
}

fn playbook(host: &str, tasks: &[&str]) -> String {
    let mut text = format!("- hosts: {host}\n  become: true\n  gather_facts: false\n  ignore_errors: true\n");
    let _ = writeln!(text, "  vars: {}\n  tasks:", json!({ "w": WORK }));
    let snapshot = format!("shell: {}", json!({ "cmd": SNAPSHOT, "chdir": WORK }));
    let mut report = Vec::new();
    for (index, task) in tasks.iter().enumerate() {
        let dry = format!("{task}\n  check_mode: true");
        let mut runs =
            vec![("before", &*snapshot), ("dry", &dry), ("after", &snapshot), ("real", task), ("again", task)];
        runs.retain(|&(name, _)| {
            name == "real" || (host == "ours" && !(name == "again" && remark(task).contains("once")))
        });
        for (name, task) in &runs {
            let _ = writeln!(text, "  - {}\n    register: {name}{index}", task.replace('\n', "\n  "));
        }
        let _ = writeln!(text, "  - set_fact: {{last: '{{{{ real{index} }}}}'}}");
        report.push(runs.iter().map(|(name, _)| format!("'{name}': {name}{index}")).collect::<Vec<_>>().join(", "));
    }
    format!("{text}  - debug:\n      msg: \"results={{{{ [{{{}}}] | to_json | b64encode }}}}\"\n", report.join("}, {"))
}

/// The value that a playbook showed as `results=BASE64`.
pub fn results(run: Finished) -> Value {
    let run = run.assert_code(0);
    let encoded = run.stdout.split("results=").nth(1).and_then(|rest| rest.split('"').next());
    let decoded = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    decoded
        .and_then(|json| serde_json::from_slice(&json).ok())
        .unwrap_or_else(|| panic!("no results in:\n{}", run.stdout))
}

fn compare(task: &str, runs: &Value, theirs: &Value) -> Vec<String> {
    let (dry, ours, again) = (&runs["dry"], &runs["real"], &runs["again"]);
    let mut excepted: Vec<&str> = VOLATILE.split_whitespace().chain(remark(task).split(' ')).collect();
    // Ansible's `src` is often its own temporary copy, and a backup is named for its time.
    excepted.extend(theirs["src"].as_str().filter(|src| src.contains("/ansible-")).map(|_| "src"));
    let mut faults = differences("", &named_alike(ours), &named_alike(theirs), &excepted);
    if runs["before"]["stdout"] != runs["after"]["stdout"] {
        faults.push("--check changed the host".to_owned());
    }
    if dry["skipped"] != true && ours["failed"] != true && dry["changed"] != ours["changed"] {
        faults.push(format!("--check predicted wrongly: {dry}"));
    }
    if again["changed"] == true && ours["failed"] != true {
        faults.push(format!("a second run changed something: {again}"));
    }
    faults
}

/// Evens out the names of the hosts and of backups, and the order of listings.
fn named_alike(value: &Value) -> Value {
    let backup = regex::Regex::new(r"\.\d+\.\d{4}-\d\d-\d\d@[\d:]{8}~").expect("the pattern is valid");
    let text = backup.replace_all(&value.to_string(), ".BACKUP").replace("/theirs", "/ours");
    let mut value: Value = serde_json::from_str(&text).expect("it is still JSON");
    value["failed"] = json!(value["failed"] == true);
    if let Some(files) = value.get_mut("files").and_then(Value::as_array_mut) {
        files.sort_by_key(|file| file.get("path").unwrap_or(file).to_string());
    }
    value
}

pub fn differences(place: &str, ours: &Value, theirs: &Value, excepted: &[&str]) -> Vec<String> {
    match (ours, theirs) {
        (Value::Object(our), Value::Object(their)) => {
            let names = their.keys().chain(our.keys().filter(|name| !their.contains_key(*name)));
            let names = names.filter(|name| !excepted.contains(&name.as_str()));
            let absent = json!("(absent)");
            let differ = |name: &String| {
                let [ours, theirs] = [our, their].map(|values| values.get(name).unwrap_or(&absent));
                differences(&format!("{place}.{name}"), ours, theirs, excepted)
            };
            names.flat_map(differ).collect()
        }
        (Value::Array(our), Value::Array(their)) if our.len() == their.len() => {
            let pairs = our.iter().zip(their).enumerate();
            pairs
                .flat_map(|(index, (our, their))| differences(&format!("{place}[{index}]"), our, their, excepted))
                .collect()
        }
        _ if ours == theirs => Vec::new(),
        _ => vec![format!("{place}: quorate {ours}, Ansible {theirs}")],
    }
}
