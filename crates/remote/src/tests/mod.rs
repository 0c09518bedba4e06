//! What the shell protocol promises. `lab` holds real hosts to the same promises.

mod lab;

use std::io;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::*;

const TIMEOUT: Duration = Duration::from_secs(120);

fn every_byte(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index + index / 256) as u8).collect()
}

async fn text(shell: &Shell, script: &str) -> String {
    shell.run(script).await.unwrap().text().unwrap().trim_end().to_owned()
}

async fn wait_until(shell: &Shell, condition: &str) {
    let script = format!("until {condition}; do sleep 0.05; done");
    assert!(shell.run_with(&script, &[], Some(TIMEOUT)).await.unwrap().success());
}

async fn keeps_its_promises(shell: &Shell) {
    let directory = text(shell, "mktemp -d").await;
    carries_any_bytes(shell).await;
    survives_any_script(shell).await;
    shuts_out_daemons(shell, &directory).await;
    survives_time_outs_and_cancellation(shell, &directory).await;
    never_completes_a_broken_upload(shell, &directory).await;
    runs_scripts_side_by_side(shell, &directory).await;
    text(shell, &format!("rm -r {directory}")).await;
}

async fn carries_any_bytes(shell: &Shell) {
    let output = shell.run(r"printf 'out\0\r'; printf err >&2; exit 7").await.unwrap();
    assert_eq!(output, Output { status: 7, stdout: b"out\0\r".into(), stderr: b"err".into() });
    for input in [b"-n %s\\'".into(), every_byte(1000), every_byte(20_000), every_byte(5_000_000)] {
        assert!(shell.run_with("cat", &input, None).await.unwrap().stdout == input);
        assert!(shell.run_with("cat >&2", &input, None).await.unwrap().stderr == input);
        assert_eq!(shell.run_with("echo unread", &input, None).await.unwrap().text().unwrap(), "unread\n");
    }
    for word in ["", "a b", "it's", "$(id)", "`id`", "\"\\\n", "*", "~", "a=b", "é\u{81}\u{1}", "!x", "#"] {
        assert_eq!(shell.run(&format!("printf %s {}", quote(word))).await.unwrap().text().unwrap(), word);
    }
}

async fn survives_any_script(shell: &Shell) {
    let own_id = text(shell, "echo $$").await;
    for script in
        ["if then", "echo 'open", ")", "-x", "set -e; false; true", "cd /; exec false", "exec >&- 2>&-; false"]
    {
        assert!(!shell.run(script).await.unwrap().success(), "{script}");
    }
    for script in ["", "cat", "cat <<END", "set", "set -x; leak=1; umask 777; trap 'echo bye' EXIT"] {
        assert!(shell.run(script).await.unwrap().success(), "{script}");
    }
    assert_eq!(text(shell, "echo $$ $leak").await, own_id, "one shell serves them all");
    assert!(shell.run("a\0b").await.is_err());
    assert!(shell.run("kill -9 $$").await.is_err());
    assert_eq!(text(shell, "echo again").await, "again");
}

async fn shuts_out_daemons(shell: &Shell, directory: &str) {
    let daemon = "(trap '' PIPE HUP; until [ -e go ]; do sleep 0.05; done; echo noise; echo noise >&2; touch done) &";
    assert_eq!(text(shell, &format!("cd {directory}; {daemon} echo started")).await, "started");
    let later = format!("cd {directory}; touch go; until [ -e done ]; do sleep 0.05; done");
    assert_eq!(shell.run(&later).await.unwrap(), Output::default());
}

async fn survives_time_outs_and_cancellation(shell: &Shell, directory: &str) {
    let sleeper = format!("sleep 1000 & echo $! >{directory}/id; wait");
    let error = shell.run_with(&sleeper, &[], Some(Duration::from_secs(3))).await.unwrap_err();
    assert_eq!(error.message, "timed out after 3 s");
    wait_until(shell, &format!("! grep -qs '(sleep) [^Z]' /proc/$(cat {directory}/id)/stat")).await;
    assert!(timeout(Duration::from_millis(200), shell.run("echo early; sleep 1; echo late")).await.is_err());
    assert_eq!(text(shell, "sleep 1; echo next").await, "next");
}

async fn never_completes_a_broken_upload(shell: &Shell, directory: &str) {
    let chunks = [Ok(bytes::Bytes::from(every_byte(3_000_000))), Err(io::Error::other("bad disk"))];
    let source = tokio_util::io::StreamReader::new(futures::stream::iter(chunks));
    let script = format!("cd {directory}; read -r id _ </proc/self/stat; echo $id >uploader; cat >part; mv part whole");
    assert_eq!(shell.upload(&script, source).await.unwrap_err().message, "cannot read the data to send: bad disk");
    let is_gone = format!("[ -s {directory}/uploader ] && ! grep -qs ') [^Z]' /proc/$(cat {directory}/uploader)/stat");
    wait_until(shell, &is_gone).await;
    assert!(!shell.run(&format!("test -e {directory}/whole")).await.unwrap().success());

    let kill_the_feeder = "read -r own _ </proc/self/stat
        for id in $(cat /proc/$$/task/$$/children); do [ $id = $own ] || kill -9 $id; done; cat >/dev/null";
    let commands = format!("\ntouch {directory}/executed\n").repeat(200_000);
    assert!(shell.upload(kill_the_feeder, commands.as_bytes()).await.is_err());
    assert!(!shell.run(&format!("test -e {directory}/executed")).await.unwrap().success());
}

/// There are more of them than sshd allows sessions on a connection, and none can end until all have begun.
async fn runs_scripts_side_by_side(shell: &Shell, directory: &str) {
    let script = |number| {
        format!("cd {directory}; touch at{number}; until set -- at*; [ $# = 12 ]; do sleep 0.2; done; echo {number}")
    };
    let answers = join_all((0..12).map(|number| async move { text(shell, &script(number)).await })).await;
    assert_eq!(answers, (0..12).map(|number| number.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn the_local_shell_keeps_its_promises() {
    keeps_its_promises(&Connection::local(TIMEOUT).shell(&Become::Login).await.unwrap()).await;
}

/// Prompts and fails in the words of sudo-rs 0.2, and takes the password `right`.
const SUDO_RS: &str = r#"
    while [ "$1" != -- ]; do
        case $1 in
            -n) echo 'sudo-rs: interactive authentication is required' >&2; exit 1 ;;
            -p) prompt=$2 ;;
        esac
        shift
    done
    shift
    until printf '[sudo: %s] Password: ' "$prompt" >&2 && read -r typed && [ "$typed" = right ]; do
        printf '\nsudo-rs: Authentication failed, try again.\n' >&2 || exit
    done
    exec "$@""#;

#[tokio::test]
async fn the_prompt_and_the_refusal_of_sudo_rs_are_understood() {
    let open = async |password: Option<&str>| {
        let identity = Become::User(BecomeOptions {
            method: Method::Sudo,
            user: "app".into(),
            password: password.map(|password| Secret::new(password.to_owned())),
            program: Some(["sh", "-c", SUDO_RS, "sudo"].map(str::to_owned).into()),
            flags: None,
        });
        Connection::local(TIMEOUT).shell(&identity).await
    };
    assert_eq!(text(&open(Some("right")).await.unwrap(), "echo in").await, "in");
    assert_eq!(open(Some("wrong")).await.err().unwrap().message, "cannot become app with sudo: the password is wrong");
    let missing = open(None).await.err().unwrap();
    assert_eq!(missing.message, "cannot become app with sudo: a password is required");
    assert!(missing.hint.unwrap().contains("-K"));
}
