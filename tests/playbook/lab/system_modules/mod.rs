//! The system modules on real hosts. Each line of a file in `cases/` is one of:
//!
//!     STATUS TASK           a task in YAML's flow style, and whether it is `ok`, `changed` or `failed`
//!     $ SCRIPT              shell for the host, which must succeed
//!     $ SCRIPT => OUTPUT    and must print that, with `⏎` for a newline
//!
//! Where ansible-core has the modules, it runs the same file on a twin host, and every result must be the same.

use lab::{Host, Image, Lab};
use serde_json::{Value, json};

/// What differs between two hosts, or is only Ansible's bookkeeping.
const UNCOMPARED: &str = "warnings deprecations exception diff invocation msg cache_update_time ssh_fingerprint \
                          ssh_public_key backup_file stdout stdout_lines stderr stderr_lines";
const COMPARED_PROPERTIES: [&str; 4] = ["Id", "LoadState", "ActiveState", "Description"];

#[test]
fn accounts() {
    agrees_with_ansible(include_str!("cases/accounts.txt"));
}

#[test]
fn services_and_cron() {
    agrees_with_ansible(include_str!("cases/services.txt"));
}

#[test]
fn apt() {
    agrees_with_ansible(include_str!("cases/apt.txt"));
}

#[test]
fn modules_that_ansible_core_lacks() {
    holds_without_python(include_str!("cases/alone.txt"));
}

#[test]
fn facts_and_settings_of_the_system() {
    holds_without_python(include_str!("cases/settings.txt"));
}

#[test]
fn dnf_and_pip() {
    holds_with_tools(include_str!("cases/dnf_and_pip.txt"));
}

#[test]
fn zypper_pacman_and_locales() {
    holds_with_tools(include_str!("cases/other_packages.txt"));
}

#[test]
fn firewalls() {
    holds_with_tools(include_str!("cases/firewalls.txt"));
}

fn holds_with_tools(text: &str) {
    let lab = lab::require!();
    if lab::assets::has_tools() {
        holds(&lab, Image { tools: true, python: true, ..Image::default() }, text);
    }
}

fn holds_without_python(text: &str) {
    holds(&lab::require!(), Image::default(), text);
}

fn holds(lab: &Lab, image: Image, text: &str) {
    let cases = prepare(lab, &lab.boot_image(image, &["ours"]), text);
    lab.quorate(&["playbook", "site.yml"]).assert_code(0);
    assert_expected(&cases, &results(lab, "ours"));
}

fn agrees_with_ansible(text: &str) {
    let lab = lab::require!();
    let hosts = lab.boot_image(Image { python: true, ..Image::default() }, &["ours", "theirs"]);
    let cases = prepare(&lab, &hosts, text);
    lab.quorate(&["playbook", "site.yml", "--diff", "--limit", "ours"]).assert_code(0);
    let ours = results(&lab, "ours");
    assert_expected(&cases, &ours);

    let Some(programs) = lab::assets::ansible() else { return };
    let arguments = ["-i", "inventory", "site.yml", "--limit", "theirs", "-e", "ansible_pipelining=true"];
    let python = ["-e", "ansible_python_interpreter=/usr/bin/python3"];
    lab.run(programs.join("ansible-playbook"), &[&arguments[..], &python].concat()).assert_code(0);
    let mut differences = Vec::new();
    for ((case, ours), theirs) in cases.iter().zip(&ours).zip(&results(&lab, "theirs")) {
        let [left, right] = [ours, theirs].map(|result| comparable(case, result));
        if left != right {
            differences.push(format!("{case}\n  quorate: {left}\n  Ansible: {right} {}", theirs["msg"]));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// Writes the inventory and the playbook, and gives the cases.
fn prepare<'a>(lab: &Lab, hosts: &[Host], text: &'a str) -> Vec<&'a str> {
    for host in hosts {
        host.write_executable("/usr/local/bin/publish", include_str!("publish.sh"));
        host.write_executable("/usr/local/bin/publish-for", include_str!("publish_for.sh"));
        // Or sudo complains in the output of Ansible's `raw`.
        host.sh("echo 127.0.1.1 ours theirs renamed >>/etc/hosts");
    }
    let cases: Vec<_> = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let mut playbook = String::from("- hosts: all\n  gather_facts: false\n  become: true\n  tasks:\n");
    for (index, case) in cases.iter().enumerate() {
        let task = match case.split_once(' ').unwrap() {
            ("$", script) => format!("raw: {}", json!(script.split(" => ").next())),
            (_, task) => task.to_owned(),
        };
        playbook += &format!("  - {{{task}, register: r{index}, ignore_errors: true}}\n");
    }
    let all = (0..cases.len()).map(|index| format!("r{index}")).collect::<Vec<_>>().join(", ");
    let all = format!(
        "{{{{ [{all}] | map('dict2items') | map('rejectattr', 'key', 'eq', 'exception') | map('items2dict') | to_json }}}}"
    );
    let copy = json!({"content": all, "dest": "{{ playbook_dir }}/{{ inventory_hostname }}.json"});
    playbook += &format!("  - {}\n", json!({"copy": copy, "delegate_to": "localhost", "become": false}));
    lab.write_inventory(&[("twins", hosts)]);
    lab.write("site.yml", playbook);
    cases
}

fn results(lab: &Lab, host: &str) -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(lab.home().join(format!("{host}.json"))).unwrap()).unwrap()
}

fn status(result: &Value) -> &'static str {
    ["failed", "changed"].into_iter().find(|flag| result[flag] == true).unwrap_or("ok")
}

fn printed(result: &Value) -> String {
    result["stdout"].as_str().unwrap_or_default().trim_end().replace('\r', "").replace('\n', "⏎")
}

#[track_caller]
fn assert_expected(cases: &[&str], results: &[Value]) {
    assert_eq!(cases.len(), results.len());
    let is_met = |case: &str, result: &Value| match case.split_once(' ').unwrap() {
        ("$", script) => {
            result["rc"] == 0 && script.split_once(" => ").is_none_or(|(_, output)| output == printed(result))
        }
        (expected, _) => expected == status(result),
    };
    let unmet = cases.iter().zip(results).filter(|(case, result)| !is_met(case, result));
    let unmet: Vec<_> = unmet
        .map(|(case, result)| format!("{case}\n  {} {} {}", status(result), result["msg"], printed(result)))
        .collect();
    assert!(unmet.is_empty(), "{}", unmet.join("\n"));
}

fn comparable(case: &str, result: &Value) -> Value {
    if case.starts_with('$') || status(result) == "failed" {
        return json!([status(result), if case.starts_with('$') { printed(result) } else { String::new() }]);
    }
    let mut fields = result.as_object().unwrap().clone();
    fields.retain(|name, _| !UNCOMPARED.split_whitespace().any(|ignored| ignored == name));
    if let Some(Value::Object(properties)) = fields.get_mut("status") {
        properties.retain(|name, _| COMPARED_PROPERTIES.contains(&name.as_str()));
    }
    fields.into()
}
