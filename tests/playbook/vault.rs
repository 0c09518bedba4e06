//! `quorate vault`.

use lab::Finished;

use crate::support::Project;

const FILES: &str =
    "- {hosts: a, gather_facts: false, vars_files: [secret.yml], tasks: [assert: {that: word == 'kept'}]}
-- secret.yml --
word: kept
-- other.yml --
word: other
-- old --
first password
-- new --
second password
-- run/.keep --
";

fn vault(project: &Project, line: &str, editor: &str, input: &str) -> Finished {
    let words: Vec<_> = ["vault"].into_iter().chain(line.split(' ')).collect();
    let run = project.path("run");
    project.command(&words, &[("EDITOR", editor), ("XDG_RUNTIME_DIR", &run.to_string_lossy())], input.as_bytes())
}

#[test]
fn a_file_is_encrypted_given_a_new_password_and_decrypted() {
    let project = Project::new(FILES);
    let run = |line| vault(&project, line, "false", "");
    run("encrypt secret.yml --vault-id dev@old --vault-id prod@new").assert_code(2).assert_says("--encrypt-vault-id");
    run("encrypt secret.yml --vault-id dev@old --vault-id prod@new --encrypt-vault-id dev").assert_code(0);
    assert!(project.read("secret.yml").starts_with("$ANSIBLE_VAULT;1.2;AES256;dev\n"));
    project.quorate(&["--vault-id", "old"]).assert_code(0);

    // One file that cannot be converted leaves the others alone.
    run("encrypt other.yml secret.yml --vault-id old").assert_code(2).assert_says("secret.yml is encrypted already");
    assert_eq!(project.read("other.yml"), "word: other\n");
    run("decrypt secret.yml --vault-id new").assert_code(2).assert_says("no vault password that was given decrypts");

    run("rekey secret.yml --vault-id old --new-vault-password-file new").assert_code(0);
    assert_eq!(run("view secret.yml --vault-id new").stdout, "word: kept\n");
    run("decrypt secret.yml --vault-id new").assert_code(0);
    assert_eq!(project.read("secret.yml"), "word: kept\n");
}

#[test]
fn an_edit_leaves_no_plain_text_and_a_failed_one_changes_nothing() {
    let project = Project::new(FILES);
    vault(&project, "create secret.yml --vault-id old", "true", "").assert_code(2);
    vault(&project, "create made.yml --vault-id dev@old", "cp other.yml", "").assert_code(0);
    let before = project.read("made.yml");
    vault(&project, "edit made.yml --vault-id old", "true", "").assert_code(0);
    vault(&project, "edit made.yml --vault-id old", "sh -c ': >$0; exit 1'", "").assert_code(1);
    vault(&project, "edit made.yml --vault-id old", "sh -c ': >$0; kill $PPID; exec sleep 60'", "").assert_code(1);
    assert_eq!(project.read("made.yml"), before);

    vault(&project, "edit made.yml --vault-id old", "sed -i.bak s/other/new/", "").assert_code(0);
    assert!(project.read("made.yml").starts_with("$ANSIBLE_VAULT;1.2;AES256;dev\n"));
    assert_eq!(vault(&project, "view made.yml --vault-id old", "", "").stdout, "word: new\n");
    assert_eq!(project.path("run").read_dir().unwrap().count(), 1);
}

#[test]
fn an_encrypted_string_is_a_variable() {
    let project = Project::new(FILES);
    let printed = vault(&project, "encrypt_string --stdin-name word --vault-id old", "", "kept").assert_code(0).stdout;
    std::fs::write(project.path("secret.yml"), printed).unwrap();
    project.quorate(&["--vault-id", "old"]).assert_code(0);
}
