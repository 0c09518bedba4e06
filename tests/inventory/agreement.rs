//! The same command, given to quorate and to ansible-core, prints the same.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, repository};

fn differs(project: &Project, arguments: &str) -> Option<String> {
    let ours = project.inventory(&format!("{arguments} --show-secrets"));
    let theirs =
        project.ansible("ansible-inventory", &format!("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=1 {arguments}"));
    let same = match (ours.code, theirs.code) {
        (Some(0), Some(0)) if arguments.contains("--graph") => ours.stdout == theirs.stdout,
        (Some(0), Some(0)) if arguments.contains("--yaml") => yaml(&ours.stdout) == yaml(&theirs.stdout),
        (Some(0), Some(0)) => without_profile(ours.json()) == without_profile(theirs.json()),
        _ => false,
    };
    let report =
        || format!("{arguments}\nquorate: {}{}\nAnsible: {}{}", ours.stderr, ours.stdout, theirs.stderr, theirs.stdout);
    (!same).then(report)
}

fn yaml(text: &str) -> serde_yaml::Value {
    serde_yaml::from_str(text).expect("YAML")
}

/// Ansible prints this key only from 2.19.
fn without_profile(mut listing: Value) -> Value {
    listing.get_mut("_meta").and_then(Value::as_object_mut).map(|meta| meta.remove("profile"));
    listing
}

#[test]
fn every_case_agrees() {
    let cases = fs::read_dir(repository("tests/inventory/cases")).unwrap();
    let names: Vec<_> = cases.map(|case| case.unwrap().path().file_stem().unwrap().display().to_string()).collect();
    assert!(names.len() >= 30);
    let mut differences = Vec::new();
    for name in names {
        let (project, commands) = Project::from_case(&name);
        assert!(!commands.is_empty(), "{name} runs nothing");
        let differing = commands.iter().filter_map(|arguments| differs(&project, arguments));
        differences.extend(differing.map(|difference| format!("CASE {name}: {difference}")));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn the_samples_agree() {
    for sample in ["mantl.ini", "kubespray.yml", "production"] {
        let path = repository("inventories").join(sample);
        let arguments = format!("--list -i {}", shlex::try_quote(path.to_str().unwrap()).unwrap());
        assert_eq!(differs(&Project::new(&[]), &arguments), None);
    }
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

#[test]
fn patterns_agree() {
    // One run of Ansible answers for them all.
    let question = json!({ "patterns": PATTERNS }).to_string();
    let lookups = "[{% for p in patterns %}{{ query('inventory_hostnames', p) | to_json }},{% endfor %}[]]";
    let play = json!([{
        "hosts": "localhost",
        "gather_facts": false,
        "tasks": [{ "copy": { "dest": "answers", "content": lookups } }],
    }]);
    let project = Project::new(&[("hosts", FLEET), ("patterns.json", &question), ("play.yml", &play.to_string())]);
    project.ansible("ansible-playbook", "-i hosts -e @patterns.json play.yml").text();
    let answers: Vec<BTreeSet<String>> = serde_json::from_slice(&fs::read(project.path("answers")).unwrap()).unwrap();
    assert_eq!(answers.len(), PATTERNS.len() + 1);

    for (pattern, theirs) in PATTERNS.iter().zip(answers) {
        let listing = project.inventory(&format!("-i hosts --list --limit '{pattern}'")).json();
        let ours: BTreeSet<_> = listing["_meta"]["hostvars"].as_object().unwrap().keys().cloned().collect();
        assert_eq!(ours, theirs, "{pattern}");
    }
}
