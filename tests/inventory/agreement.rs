//! The same command, given to quorate and to ansible-core, prints the same.
//!
//! The fast test compares with `ansible.jsonl`. The `lab` test asks real Ansible, and with `QUORATE_RECORD=1` writes
//! that file anew.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, Run, repository};

const RECORDING: &str = "tests/inventory/ansible.jsonl";

/// What each command printed, or which hosts each pattern gave.
type Answers = BTreeMap<String, Value>;

/// Runs every case's commands, and lists each sample inventory.
fn ask(run: impl Fn(&Project, &str) -> Run) -> Answers {
    let mut answers = Answers::new();
    for case in fs::read_dir(repository("tests/inventory/cases")).expect("the cases") {
        let name = case.expect("a case").path().file_stem().expect("a name").display().to_string();
        let (project, commands) = Project::from_case(&name);
        assert!(!commands.is_empty(), "{name} runs nothing");
        answers.extend(commands.iter().map(|line| (format!("{name}: {line}"), comparable(line, &run(&project, line)))));
    }
    assert!(answers.len() >= 30);
    for sample in ["mantl.ini", "kubespray.yml", "production"] {
        let path = repository("inventories").join(sample).display().to_string();
        let line = format!("--list -i {}", shlex::try_quote(&path).expect("no NUL"));
        answers.insert(format!("sample {sample}"), comparable(&line, &run(&Project::new(&[]), &line)));
    }
    answers
}

/// YAML stays text here, since JSON cannot hold its tags.
fn comparable(line: &str, run: &Run) -> Value {
    if line.contains("--graph") || line.contains("--yaml") {
        return run.text().into();
    }
    let mut listing = run.json();
    // Ansible prints this key only from 2.19.
    listing.get_mut("_meta").and_then(Value::as_object_mut).map(|meta| meta.remove("profile"));
    listing
}

fn assert_answers_are(expected: &Answers) {
    let mut answers = ask(|project, line| project.inventory(&format!("{line} --show-secrets")));
    let project = Project::new(&[("hosts", FLEET)]);
    for pattern in PATTERNS {
        let listing = project.inventory(&format!("-i hosts --list --limit '{pattern}'")).json();
        let hosts: BTreeSet<_> = listing["_meta"]["hostvars"].as_object().expect("hosts").keys().collect();
        answers.insert(format!("pattern {pattern}"), json!(hosts));
    }
    assert!(answers.keys().eq(expected.keys()), "the cases have changed; run the lab test with QUORATE_RECORD=1");

    let yaml =
        |text: &Value| serde_yaml::from_str::<serde_yaml::Value>(text.as_str().unwrap_or_default()).expect("YAML");
    let mut differences = Vec::new();
    for ((case, ours), theirs) in answers.iter().zip(expected.values()) {
        if ours != theirs && !(case.contains("--yaml") && yaml(ours) == yaml(theirs)) {
            differences.push(format!("{case}\n  quorate: {ours}\n  Ansible: {theirs}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn every_case_agrees_with_the_recording() {
    let recording = fs::read_to_string(repository(RECORDING)).unwrap();
    assert_answers_are(&recording.lines().map(|line| serde_json::from_str::<(String, Value)>(line).unwrap()).collect());
}

const FLEET: &str = "
loner
192.0.2.7
2001:db8::7
[web]
web[1:4].example.com
both
[db]
db[1:3]
both
[role=control]
db1
web1.example.com
[db2]
shadow
[site:children]
db
web
[all:vars]
listed=True
";

#[rustfmt::skip]
const PATTERNS: &[&str] = &[
    "all", "*", "ungrouped", "web", "site", "loner", "role=control", "role=*", "192.0.2.7", "192.0.*", "2001:db8::7",
    "web:db", "web,db", "db, loner", "db loner", "web:&db", "web:!both", "!web", "&db", "!both:&db:site", "all:!site",
    "site,&role=control,!db", "2001:db8::7,loner", "web:nowhere", "web:!nowhere", "db2", "db2,loner", "all:!db2",
    "web?.example.com", "*.example.com", "d*", "db[!1]", "d[a-c]1", "~web[12]", "~(db|web)\\d$", "~.*er$", "~(?!web)",
    "web[0]", "web[-1]", "web[1:2]", "web[3:]", "web[1-2]", "site[0]", "site[3:4]", "all[0:4]", "web[0]:db[0]",
    "web[2:99]", "web:!web[0]", "w*[1]",
];

mod lab {
    use super::*;

    /// One run of Ansible answers for all patterns.
    fn ask_about_patterns() -> Answers {
        let question = json!({ "patterns": PATTERNS }).to_string();
        let lookups = "[{% for p in patterns %}{{ query('inventory_hostnames', p) | to_json }},{% endfor %}[]]";
        let play = json!([{
            "hosts": "localhost",
            "gather_facts": false,
            "tasks": [{ "copy": { "dest": "answers", "content": lookups } }],
        }]);
        let project = Project::new(&[("hosts", FLEET), ("patterns.json", &question), ("play.yml", &play.to_string())]);
        project.ansible("ansible-playbook", "-i hosts -e @patterns.json play.yml").text();
        let written = fs::read(project.path("answers")).expect("the answers");
        let answers: Vec<BTreeSet<String>> = serde_json::from_slice(&written).expect("lists of hosts");
        PATTERNS.iter().zip(answers).map(|(pattern, hosts)| (format!("pattern {pattern}"), json!(hosts))).collect()
    }

    #[test]
    fn every_case_agrees_with_ansible() {
        let strict = "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=1";
        let mut answers = ask(|project, line| project.ansible("ansible-inventory", &format!("{strict} {line}")));
        answers.extend(ask_about_patterns());
        if std::env::var_os("QUORATE_RECORD").is_some() {
            let lines: String = answers.iter().map(|answer| format!("{}\n", json!(answer))).collect();
            fs::write(repository(RECORDING), lines).unwrap();
        }
        assert_answers_are(&answers);
    }
}
