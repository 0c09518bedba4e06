//! What holds for the output of every command: failed writes, masked secrets and `-v`.

use serde_json::Value;

use crate::project::Project;

/// One host, which is this machine, so that no network is needed.
fn project() -> Project {
    Project::new(&[
        ("hosts", "[etcd]\nhere ansible_connection=local ansible_become=false etcd_state_dir=state\n"),
        ("play.yml", "- hosts: all\n  gather_facts: false\n  tasks: [{debug: {msg: hi}}]\n"),
        ("vault.yml", include_str!("../ssh/vault.yml")),
        ("password", "open sesame"),
    ])
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let project = project();
    for line in [
        "--help",
        "--version",
        "completions bash",
        "inventory --list",
        "run all -m ping",
        "playbook play.yml",
        "history --json",
    ] {
        let line = format!("-i hosts {line}");
        project.quorate(&line).text();
        let run = project.quorate_in(r#""$@" >/dev/full"#, &line);
        assert_eq!(run.code, Some(1), "{line}: {}", run.stderr);
        assert_eq!(run.stderr.matches("No space left on device").count(), 1, "{line}: {}", run.stderr);
    }
    assert_eq!(project.quorate_in(r#""$@" >/dev/full"#, "-i hosts run all -a false").code, Some(2));
}

#[test]
fn a_closed_pipe_is_no_error_and_stops_nothing() {
    let project = project();
    project.write("play.yml", "- hosts: all\n  gather_facts: false\n  tasks: [{ping: }, {command: touch done}]\n");
    let closed = r#"mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; "$@" >&4"#;
    let run = project.quorate_in(closed, "-i hosts playbook play.yml");
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
    assert!(project.path("done").exists());
}

#[test]
fn the_etcd_commands_mask_vaulted_values() {
    let line = "-i hosts -e @vault.yml --vault-password-file password -e etcd_role={{vault_sudo_password}}";
    let run = project().quorate(&format!("{line} status --json"));
    assert_eq!(run.code, Some(2), "{}", run.stderr);
    let document: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(document["error"]["message"], r#"here: etcd_role is "********", not voter or gateway"#);
    assert!(run.stderr.contains(r#"etcd_role is "********""#) && !run.stderr.contains("secret"), "{}", run.stderr);
}

#[test]
fn each_v_shows_more_and_playbooks_wait_for_the_third() {
    let project = project();
    let events = |line: &str| {
        let log = project.quorate(&format!("-i hosts {line}")).stderr;
        ["here: script [", "here: script started", "here: script sizes"].map(|event| log.contains(event))
    };
    assert_eq!(events("history"), [false, false, false]);
    assert_eq!(events("history -v"), [true, false, false]);
    assert_eq!(events("history -vv"), [true, true, false]);
    assert_eq!(events("history -vvv"), [true, true, true]);
    assert_eq!(events("run all -a true -vv"), [false, false, false]);
    assert_eq!(events("run all -a true -vvv"), [true, false, false]);
}

#[test]
fn forks_limit_the_logins_at_once() {
    let project = project();
    project.write("three", "a\nb\nc\n[all:vars]\nansible_ssh_args='-F none -o ProxyCommand=false'\n");
    let log = project.quorate("-i three history -vv -f 1").stderr;
    let starts: Vec<_> =
        log.lines().filter(|line| line.contains(": login ")).map(|line| line.contains("started")).collect();
    assert_eq!(starts, [true, false].repeat(3), "{log}");
}
