//! Flags, settings and files where quorate has no counterpart in Ansible, or is more lenient.

use serde_json::json;

use crate::project::Project;

#[test]
fn flags_on_both_sides_of_the_command_add_up_in_order() {
    let project = Project::new(&[("inventory", "h a=1 b=1"), ("second", "h b=2")]);
    let run = project.quorate("-v -i inventory -e c=1 -ed=1 -l x inventory --host h -vi second --extra-vars=d=2 -l h");
    assert_eq!(run.json(), json!({ "a": 1, "b": 2, "c": "1", "d": "2" }));
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let files = [
        ("ansible.cfg", "[defaults]\ninventory = hosts, more.yml\n"),
        ("hosts", "[équipe]\nhôte\tville=Zürich\n[équipe:vars]\nn=1\n"),
        ("more.yml", "web:\n  hosts:\n    a:\n      port: 22\n"),
        ("group_vars/all.yml", "motd: |\n  one\n  two\nlast: yes\n"),
    ];
    let clean = Project::new(&files).inventory("--list").json();
    assert_eq!(
        clean["_meta"]["hostvars"]["hôte"],
        json!({ "ville": "Zürich", "n": 1, "motd": "one\ntwo\n", "last": true })
    );
    let ways: [fn(&str) -> Vec<u8>; 5] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.trim_end().into(),
        |text| text.replace("]\n", "] \t\n").replace(":\n", ":  \n").replace("1\n", "1 \n").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in ways {
        let project = Project::new(&[]);
        files.iter().for_each(|(name, text)| project.write(name, save(text)));
        project.set_mode("hosts", 0o755);
        assert_eq!(project.inventory("--list").json(), clean);
    }
}

#[test]
fn a_comma_list_can_have_ranges() {
    let listing = Project::new(&[]).inventory("--list -i web[1:2],").json();
    assert_eq!(listing["ungrouped"]["hosts"], json!(["web1", "web2"]));
}

#[test]
fn settings_in_a_directory_that_anyone_can_write_to_are_ignored() {
    let project = Project::new(&[("ansible.cfg", "[defaults]\nhash_behaviour = wrong")]);
    project.inventory("--list -i a,").assert_error("ansible.cfg:2: hash_behaviour: expected replace or merge");
    project.set_mode(".", 0o777);
    let run = project.inventory("--list -i a,");
    assert_eq!(run.json()["ungrouped"]["hosts"], json!(["a"]));
    assert!(run.stderr.contains("ignoring ./ansible.cfg"), "{}", run.stderr);
}

#[test]
fn an_unknown_name_in_a_limit_is_one_warning() {
    let run = Project::new(&[]).inventory("--list -i a,b --limit a,typo");
    assert_eq!(run.json()["ungrouped"]["hosts"], json!(["a"]));
    assert_eq!(run.stderr, "warning: no host or group matches `typo`\n");
}

#[test]
fn a_comment_that_becomes_part_of_a_value_is_pointed_out() {
    let project = Project::new(&[("hosts", "h\n[all:vars]\na=x # one\nb='x # two'\nc=3 # three")]);
    let run = project.inventory("-i hosts --host h");
    assert_eq!(run.json(), json!({ "a": "x # one", "b": "x # two", "c": 3 }));
    assert!(run.stderr.starts_with("warning: hosts:3: ") && run.stderr.lines().count() == 1, "{}", run.stderr);
}

#[test]
fn printed_yaml_reads_back_as_the_same_inventory() {
    for case in ["ini-host-values", "ini-odd-names", "yaml-scalars", "yaml-text", "yaml-unsafe", "vault-inline"] {
        let (project, commands) = Project::from_case(case);
        let arguments = format!("{} -e '{{huge: 1.0e+300, tiny: 1.0e-9, endless: -.inf}}'", commands[0]);
        project.write("printed.yml", project.inventory(&format!("{arguments} --yaml")).text());
        assert_eq!(project.inventory("-i printed.yml --list").json(), project.inventory(&arguments).json(), "{case}");
    }
}
