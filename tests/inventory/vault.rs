//! What is done with secrets. That they decrypt as in Ansible is among the cases of `agreement`.

use std::fs;

use serde_json::json;

use crate::project::Project;

const FILE: &str = "group_vars/all/vault.yml";

#[test]
fn variables_from_encrypted_files_are_masked_unless_asked_for() {
    let (project, _) = Project::from_case("vault-file");
    let run = project.inventory("-i hosts --host h --vault-id password");
    assert_eq!(
        run.json(),
        json!({ "plain": "visible", "sudo_password": "********", "pin": "********", "nested": "********" })
    );
    assert!(run.stderr.contains("--show-secrets"));
    let graph = project.inventory("-i hosts --graph --vars --vault-id password");
    assert!(graph.text().contains("{sudo_password = ********}") && !graph.stdout.contains("battery"));

    let (project, _) = Project::from_case("vault-ids");
    let run = project.inventory("-i hosts --host h --vault-id prod@keys-client.sh");
    assert_eq!(run.json(), json!({ "ansible_port": 2222, "token": "********", "sixteen": "********" }));
}

#[test]
fn passwords_come_from_settings_scripts_and_files_saved_on_windows() {
    let (project, _) = Project::from_case("vault-file");
    project.write("windows", "\u{feff}open sesame\r\n");
    project.write("script", "#!/bin/sh\necho open sesame");
    project.write("wrong", "guess");
    for setting in ["vault_password_file = windows", "vault_identity_list = a@missing, b@wrong, c@script"] {
        project.write("ansible.cfg", format!("[defaults]\n{setting}"));
        assert_eq!(project.inventory("-i hosts --host h --show-secrets").json()["sudo_password"], "correct-horse");
    }
}

#[test]
fn a_missing_or_wrong_password_and_damage_are_told_apart() {
    let (project, _) = Project::from_case("vault-file");
    project.write("wrong", "guess");
    project.write("empty", "\n");
    let list = |flags: &str| project.inventory(&format!("-i hosts --list {flags}"));
    list("").assert_error(&format!("{FILE}:1: this is encrypted, and no vault password was given"));
    list("--vault-id wrong").assert_error(&format!("{FILE}:1: no vault password that was given decrypts this"));
    list("--vault-id empty").assert_error("vault password: empty gave an empty password");
    list("--vault-id missing").assert_error("vault password: cannot read missing");

    let whole = fs::read_to_string(project.path(FILE)).unwrap();
    project.write(FILE, format!("---\n{whole}"));
    list("--vault-id password").assert_error(&format!("{FILE}:2: nothing may come before this vault header"));
    project.write(FILE, &whole[..100]);
    list("--vault-id password").assert_error(&format!("{FILE}:1: the vault data is damaged or cut short"));
}

#[test]
fn hosts_outside_the_limit_need_no_password() {
    let (project, _) = Project::from_case("vault-file");
    fs::rename(project.path(FILE), project.path("group_vars/production.yml")).unwrap();
    project.write("hosts", "[production]\np\n[staging]\ns a=1");
    assert_eq!(project.inventory("-i hosts --list -l staging").json()["_meta"]["hostvars"], json!({ "s": { "a": 1 } }));
}
