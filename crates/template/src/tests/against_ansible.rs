//! Evaluates every line of `cases/*.txt`, and expects the value or the failure that Ansible gives. `cases/project`
//! holds the variables and files that the cases use.
//!
//! The fast test compares with `cases/ansible.jsonl`. The `lab` test asks real Ansible, and with `QUORATE_RECORD=1`
//! writes that file anew.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use quorate_inventory::Value;
use serde_json::Value as Json;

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

/// A case's value, or `None` if it fails.
type Answer = Option<Json>;

struct Cases {
    templates: Vec<String>,
    conditions: Vec<String>,
    /// A copy of `cases/project`, since lookups write to it.
    project: PathBuf,
    _directory: tempfile::TempDir,
}

impl Cases {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        assert!(
            Command::new("cp").arg("-R").arg(cases().join("project")).arg(directory.path()).status().unwrap().success()
        );
        let expressions = ["language.txt", "filters.txt", "tests.txt", "lookups.txt"].into_iter().flat_map(read);
        let templates = expressions.map(|source| format!("{{{{ {source} }}}}")).chain(read("templates.txt")).collect();
        Self {
            templates,
            conditions: read("conditions.txt"),
            project: directory.path().join("project"),
            _directory: directory,
        }
    }

    fn sources(&self) -> impl Iterator<Item = &String> {
        self.templates.iter().chain(&self.conditions)
    }

    /// The paths in this case's answer that differ between machines, and what the recording has in their place.
    fn placeholders(&self, source: &str) -> Vec<(String, &'static str)> {
        let home = source.contains("expanduser") || source.contains("$HOME");
        let home = std::env::home_dir().filter(|_| home).map(|home| (home.display().to_string(), "<home>"));
        [(self.project.display().to_string(), "<project>")].into_iter().chain(home).collect()
    }

    fn assert_answers_are(&self, expected: &[Answer]) {
        assert_eq!(expected.len(), self.sources().count());
        let templar = templar();
        let own = variables(&fs::read_to_string(self.project.join("vars.yml")).unwrap());
        let scope = Inventory.scope("one").unwrap().with_templates(own);
        let scope = scope.with_hosts(Arc::new(Inventory)).with_search_path([self.project.clone()].into());
        let values = self.templates.iter().map(|source| templar.value(&vec![Value::from(source)].into(), &scope));
        let verdicts = self.conditions.iter().map(|source| templar.condition(&source.into(), &scope).map(Value::from));

        let mut differences = Vec::new();
        for ((source, ours), theirs) in self.sources().zip(values.chain(verdicts)).zip(expected) {
            let ours = ours.map(|value| serde_json::from_str::<Json>(&to_json(&value, None, false)).unwrap());
            if ours.as_ref().ok() != theirs.as_ref() {
                let (ours, theirs) = (ours.map(|json| json.to_string()), theirs.as_ref().map(Json::to_string));
                differences.push(format!("{source:?}\n  quorate: {ours:?}\n  Ansible: {theirs:?}"));
            }
        }
        assert!(
            differences.is_empty(),
            "{} of {} differ:\n{}",
            differences.len(),
            expected.len(),
            differences.join("\n")
        );
    }
}

#[test]
fn every_case_agrees_with_the_recording() {
    let (all, recording) = (Cases::new(), fs::read_to_string(cases().join("ansible.jsonl")).unwrap());
    let answer = |(source, line): (&String, &str)| {
        let line = all.placeholders(source).iter().fold(line.to_owned(), |line, (path, name)| line.replace(name, path));
        let (recorded, answer): (String, Answer) = serde_json::from_str(&line).unwrap();
        assert_eq!(recorded, *source, "the cases have changed; run the lab test with QUORATE_RECORD=1");
        answer
    };
    all.assert_answers_are(&all.sources().zip(recording.lines()).map(answer).collect::<Vec<_>>());
}

mod lab {
    use std::fs;
    use std::path::Path;
    use std::process::{Command, Stdio};

    use serde_json::{Value as Json, json};

    use super::{Answer, Cases, HOSTS, cases};

    /// Ansible's registered result for each template and then each condition.
    fn ask_ansible(programs: &Path, project: &Path, templates: &[String], conditions: &[String]) -> Vec<Json> {
        let names: Vec<_> = (0..templates.len()).map(|index| format!("case{index}")).collect();
        let vars: serde_json::Map<_, _> =
            names.iter().cloned().zip(templates.iter().map(|source| json!(source))).collect();
        let mut tasks =
            vec![json!({"debug": {"msg": "{{ [lookup('vars', item)] }}"}, "loop": names, "register": "found"})];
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
    fn every_case_agrees_with_ansible() {
        let Some(programs) = ::lab::assets::ansible() else { return };
        let all = Cases::new();
        let answer = |result: &Json| {
            let value =
                if result.get("item").is_some() { result["msg"].clone() } else { json!(result["skipped"] != true) };
            (result["failed"] != true).then_some(value)
        };
        let results = ask_ansible(&programs, &all.project, &all.templates, &all.conditions);
        let answers: Vec<Answer> = results.iter().map(answer).collect();
        if std::env::var_os("QUORATE_RECORD").is_some() {
            let line = |(source, answer): (&String, &Answer)| {
                let line = format!("{}\n", json!([source, answer]));
                all.placeholders(source).iter().fold(line, |line, (path, name)| line.replace(path, name))
            };
            fs::write(cases().join("ansible.jsonl"), all.sources().zip(&answers).map(line).collect::<String>())
                .unwrap();
        }
        all.assert_answers_are(&answers);
    }
}
