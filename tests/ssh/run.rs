//! `quorate run`, on the local connection.

use lab::{Lab, wait_until};

use crate::support::*;

fn lab() -> Lab {
    let lab = Lab::any();
    lab.write(
        "inventory",
        "odd word=other\nweb[1:3]\nbad status=3\n[all:vars]\nansible_connection=local\nword=same\nstatus=0\n",
    );
    lab
}

const SCRIPT: &str = "-m shell -a 'echo {{ word }}; [ {{ status }} = 0 ] || echo sorry >&2; exit {{ status }}'";

#[test]
fn equal_answers_are_folded_and_failures_come_last() {
    let lab = lab();
    let expected = "odd | CHANGED | rc=0\nother\n";
    let mut expected = ["web1, web2, web3 (3 hosts) | CHANGED | rc=0\nsame\n", expected].join("\n");
    expected += "\nbad | FAILED | rc=3\nsame\nsorry\n";
    assert_eq!(lab.line(&format!("run all {SCRIPT}")).assert_code(FAILED).stdout, expected);
    assert_eq!(lab.line(&format!("run bad -o {SCRIPT}")).stdout, "bad | FAILED | rc=3 | same\\nsorry\n");
    lab.line("run web* -m ping").assert_code(0).assert_says("(3 hosts) | SUCCESS\n{").assert_says("\"ping\": \"pong\"");

    let report = lab.line(&format!("run all --limit odd,bad --json {SCRIPT}")).assert_code(FAILED).json();
    assert_eq!(report["hosts"].as_object().unwrap().keys().collect::<Vec<_>>(), ["odd", "bad"]);
    assert_eq!(
        (&report["hosts"]["bad"]["status"], &report["hosts"]["bad"]["result"]["rc"]),
        (&"failed".into(), &3.into())
    );
}

#[test]
fn commands_stay_text_and_secrets_stay_hidden() {
    let lab = lab();
    lab.line("run odd -a 'echo $(touch owned) > file'").assert_code(0).assert_says("$(touch owned) > file");
    assert!(!lab.home().join("owned").exists());
    assert_eq!(lab.line(r#"run odd -a "printf 'a\033[2Jb'""#).stdout, "odd | CHANGED | rc=0\nab\n");

    lab.write("vault.yml", VAULT);
    lab.write("vault-password", VAULT_PASSWORD);
    for format in ["", "-v", "-o", "--json"] {
        let vault = "-e @vault.yml --vault-password-file vault-password";
        let line = format!("run odd {format} {vault} -a 'echo \"{{{{ vault_sudo_password }}}}\"'");
        let finished = lab.line(&line).assert_code(0).assert_says("********");
        assert!(!finished.says(PASSWORD), "{finished}");
    }
}

#[test]
fn exit_codes_are_ansibles() {
    let lab = lab();
    lab.line("run all").assert_code(5).assert_says("there is no command to run");
    lab.line("run all -m nonesuch").assert_code(5).assert_says("nonesuch");
    lab.line("run all -e @missing.yml -a true").assert_code(1).assert_says("missing.yml");
    lab.line("run nobody -a true").assert_code(0).assert_says("no hosts matched");
    assert_eq!(lab.line("run web*:!web2 --list-hosts").assert_code(0).stdout, "  hosts (2):\n    web1\n    web3\n");

    lab.line("run odd -CD -m copy -a 'content=new dest=~/made'").assert_code(0).assert_says("+new");
    assert!(!lab.home().join("made").exists());

    let running = lab.start_quorate(&["run", "odd", "-m", "shell", "-a", "touch ~/begun; sleep 5"]);
    wait_until("the command runs", || lab.home().join("begun").exists());
    running.interrupt();
    running.wait().assert_code(99).assert_says("odd | UNFINISHED");
}
