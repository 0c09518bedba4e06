//! Evaluates every line of `cases/*.txt` here and in one run of real Ansible, and expects the same value or a
//! failure from both. `cases/project` holds the variables and files that the cases use.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use quorate_inventory::Value;
use serde_json::{Value as Json, json};

use super::{scope, templar, variables};
use crate::{Hosts, Scope, to_json};

const HOSTS: [&str; 2] = ["one", "two"];

struct Inventory;

impl Hosts for Inventory {
    fn names(&self) -> Vec<Arc<str>> {
        HOSTS.map(Arc::from).into()
    }

    fn scope(&self, host: &str) -> Option<Scope> {
        let own = fs::read_to_string(cases().join(format!("project/host_vars/{host}.yml"))).ok()?;
        Some(scope(&own).with_value("inventory_hostname", host.into()))
    }
}

fn cases() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/cases"))
}

/// One case a line, with `⏎` for a newline.
fn read(name: &str) -> Vec<String> {
    let text = fs::read_to_string(cases().join(name)).unwrap();
    text.lines()
        .filter(|line| !line.is_empty() && !line.starts_with("# "))
        .map(|line| line.replace('⏎', "\n"))
        .collect()
}

/// Ansible's registered result for each template and then each condition.
fn ask_ansible(programs: &Path, project: &Path, templates: &[String], conditions: &[String]) -> Vec<Json> {
    let names: Vec<_> = (0..templates.len()).map(|index| format!("case{index}")).collect();
    let vars: serde_json::Map<_, _> = names.iter().cloned().zip(templates.iter().map(|source| json!(source))).collect();
    let mut tasks = vec![json!({"debug": {"msg": "{{ [lookup('vars', item)] }}"}, "loop": names, "register": "found"})];
    let mut all = "found.results".to_owned();
    for (index, condition) in conditions.iter().enumerate() {
        tasks.push(json!({"debug": {}, "when": condition, "register": format!("when{index}")}));
        all += &format!(", [when{index}]");
    }
    let all = format!(
        "{{{{ [{all}] | flatten(1) | map('dict2items') | map('rejectattr', 'key', 'eq', 'exception') | map('items2dict') | to_json }}}}"
    );
    tasks.push(json!({"copy": {"dest": project.join("results.json"), "content": all}}));
    let play = json!({"hosts": "one", "gather_facts": false, "ignore_errors": true, "vars_files": ["vars.yml"], "vars": vars, "tasks": tasks});
    fs::write(project.join("site.yml"), json!([play]).to_string()).unwrap();

    let output = Command::new(programs.join("ansible-playbook"))
        .args([
            "-i",
            &HOSTS.join(","),
            "-c",
            "local",
            "-e",
            "ansible_python_interpreter={{ansible_playbook_python}}",
            "site.yml",
        ])
        .envs([
            ("LC_ALL", "C.UTF-8"),
            ("ANSIBLE_ALLOW_BROKEN_CONDITIONALS", "1"),
            ("ANSIBLE_DEPRECATION_WARNINGS", "0"),
        ])
        .current_dir(project)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let results = fs::read_to_string(project.join("results.json"));
    let log = || String::from_utf8_lossy(&[output.stderr.as_slice(), &output.stdout].concat()).into_owned();
    serde_json::from_str(&results.unwrap_or_else(|_| panic!("{}", log()))).unwrap()
}

#[test]
fn every_case_agrees() {
    let Some(programs) = lab::assets::ansible() else { return };
    let directory = tempfile::tempdir().unwrap();
    assert!(
        Command::new("cp").arg("-R").arg(cases().join("project")).arg(directory.path()).status().unwrap().success()
    );
    let project = directory.path().join("project");

    let expressions = ["language.txt", "filters.txt", "tests.txt", "lookups.txt"].into_iter().flat_map(read);
    let templates: Vec<_> =
        expressions.map(|source| format!("{{{{ {source} }}}}")).chain(read("templates.txt")).collect();
    let conditions = read("conditions.txt");
    let results = ask_ansible(&programs, &project, &templates, &conditions);
    assert_eq!(results.len(), templates.len() + conditions.len());

    let templar = templar();
    let scope = Inventory
        .scope("one")
        .unwrap()
        .with_templates(variables(&fs::read_to_string(project.join("vars.yml")).unwrap()));
    let scope = scope.with_hosts(Arc::new(Inventory)).with_search_path([project.clone()].into());
    let values = templates.iter().map(|source| templar.value(&vec![Value::from(source)].into(), &scope));
    let verdicts = conditions.iter().map(|source| templar.condition(&source.into(), &scope).map(Value::from));

    let mut differences = Vec::new();
    for ((source, ours), result) in templates.iter().chain(&conditions).zip(values.chain(verdicts)).zip(&results) {
        let ours = ours.map(|value| serde_json::from_str::<Json>(&to_json(&value, None, false)).unwrap());
        let theirs =
            if result.get("item").is_some() { result["msg"].clone() } else { json!(result["skipped"] != true) };
        let theirs = if result["failed"] == true { Err(&result["msg"]) } else { Ok(theirs) };
        if ours.as_ref().ok() != theirs.as_ref().ok() {
            let (ours, theirs) = (ours.map(|json| json.to_string()), theirs.map(|json| json.to_string()));
            differences.push(format!("{source:?}\n  quorate: {ours:?}\n  Ansible: {theirs:?}"));
        }
    }
    assert!(differences.is_empty(), "{} of {} differ:\n{}", differences.len(), results.len(), differences.join("\n"));
}
