//! What the shell protocol promises, and what of SSH cannot be seen from the command line.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use lab::{Host, Lab};
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{sleep, timeout};
use zeroize::Zeroizing;

use super::*;

const PATIENCE: Duration = Duration::from_secs(120);

struct Nobody;

impl Ask for Nobody {
    fn confirm(&self, _: &str) -> Option<bool> {
        None
    }

    fn secret(&self, _: &str) -> Result<Zeroizing<String>> {
        Err(Error::input("no terminal"))
    }

    fn warn(&self, _: &str) {}
}

fn root() -> Become {
    Become::User(Escalation { method: Method::Sudo, user: "root".into(), password: None, program: None, flags: None })
}

fn every_byte(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index + index / 256) as u8).collect()
}

fn on_operators_machine(lab: &Lab, test: impl Future<Output = ()>) {
    lab.enter_operator_network();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async { timeout(2 * PATIENCE, test).await.expect("the test hung") });
}

async fn connect(lab: &Lab, host: &Host, options: &str) -> Connection {
    let (user, key, known_hosts) = (lab.user(), lab.private_key(), lab.write_known_hosts());
    let arguments = format!("-F none -l {user} -i {key:?} -o UserKnownHostsFile={known_hosts:?} {options}");
    let arguments = shlex::split(&arguments).unwrap();
    let target = Target { host: host.address().to_string(), arguments, password: None, default_timeout: PATIENCE };
    Connector::new(Arc::new(Nobody)).connect(&target).await.unwrap()
}

async fn text(shell: &Shell, script: &str) -> String {
    shell.run(script).await.unwrap().text().unwrap().trim_end().to_owned()
}

async fn wait_until(shell: &Shell, condition: &str) {
    let script = format!("until {condition}; do sleep 0.05; done");
    assert!(shell.run_with(&script, &[], Some(PATIENCE)).await.unwrap().success());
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

async fn processes_see_their_input_end(connection: &Connection) {
    let mut process = connection.spawn(&root(), "id -u; cat; touch /run/ended").await.unwrap();
    let input = every_byte(1000);
    process.stdin.write_all(&input).await.unwrap();
    let mut echoed = vec![0; 2 + input.len()];
    process.stdout.read_exact(&mut echoed).await.unwrap();
    assert_eq!(echoed, [b"0\n", input.as_slice()].concat());
    drop(process);
    wait_until(&connection.shell(&root()).await.unwrap(), "rm /run/ended").await;
}

async fn tunnels_reach_ports(connection: &Connection) {
    let mut tunnel = BufReader::new(connection.dial("localhost", 22).await.unwrap());
    tunnel.write_all(b"nonsense\r\n").await.unwrap();
    let mut banner = String::new();
    tunnel.read_line(&mut banner).await.unwrap();
    assert!(banner.starts_with("SSH-2.0-OpenSSH"), "{banner}");
    let mut rest = String::new();
    let _ = tunnel.read_to_string(&mut rest).await;
    assert!(rest.contains("Invalid SSH identification"), "{rest}");
    let error = connection.dial("127.0.0.1", 9).await.err().unwrap();
    assert!(
        error.message.to_lowercase().starts_with("cannot connect to 127.0.0.1 port 9: connection refused"),
        "{error}"
    );
}

#[tokio::test]
async fn the_local_shell_keeps_its_promises() {
    keeps_its_promises(&Connection::local(PATIENCE).shell(&Become::Login).await.unwrap()).await;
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
        let identity = Become::User(Escalation {
            method: Method::Sudo,
            user: "app".into(),
            password: password.map(|password| Secret::new(password.to_owned())),
            program: Some(["sh", "-c", SUDO_RS, "sudo"].map(str::to_owned).into()),
            flags: None,
        });
        Connection::local(PATIENCE).shell(&identity).await
    };
    assert_eq!(text(&open(Some("right")).await.unwrap(), "echo in").await, "in");
    assert_eq!(open(Some("wrong")).await.err().unwrap().message, "cannot become app with sudo: the password is wrong");
    let missing = open(None).await.err().unwrap();
    assert_eq!(missing.message, "cannot become app with sudo: a password is required");
    assert!(missing.hint.unwrap().contains("-K"));
}

#[test]
fn a_usual_host_keeps_the_promises() {
    let lab = lab::require!();
    let host = &lab.boot(&["usual"])[0];
    on_operators_machine(&lab, async {
        let connection = connect(&lab, host, "").await;
        let shell = connection.shell(&root()).await.unwrap();
        keeps_its_promises(&shell).await;
        processes_see_their_input_end(&connection).await;
        tunnels_reach_ports(&connection).await;

        let mut unread = connection.spawn(&root(), "seq 3000000; touch /run/sent").await.unwrap();
        wait_until(&shell, "[ -e /run/sent ]").await;
        let mut numbers = String::new();
        unread.stdout.read_to_string(&mut numbers).await.unwrap();
        assert!(numbers.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=3_000_000));

        host.write_executable("/usr/local/bin/dd", "#!/bin/sh\nexit 1\n");
        let lacking = connection.shell(&Become::Login).await.unwrap();
        assert!(lacking.upload("cat", &b"data"[..]).await.unwrap_err().message.contains("needs a dd"));
        host.sh("rm /usr/local/bin/dd");

        let watchful = connect(&lab, host, "-o ServerAliveInterval=1 -o ConnectTimeout=20").await;
        let shell = watchful.shell(&Become::Login).await.unwrap();
        let cut = async {
            sleep(Duration::from_millis(300)).await;
            host.firewall("tcp dport 22 drop");
        };
        let (upload, ()) = tokio::join!(shell.upload("cat >/dev/null", tokio::io::repeat(0)), cut);
        let error = upload.unwrap_err();
        assert!(error.message.starts_with("the connection was lost"), "{error}");
        assert!(shell.is_lost() && shell.run("true").await.is_err());
    });
}

/// As CentOS 7 is when hardened: bash for `sh`, `requiretty`, no forwarding.
#[test]
fn a_strict_host_keeps_the_promises() {
    let lab = lab::require!();
    let host = &lab.boot(&["strict"])[0];
    host.write("/etc/sudoers.d/strict", "Defaults requiretty\n");
    host.write("/home/ops/.bashrc", "echo Welcome; printf 'no newline' >&2\n");
    host.sh("ln -sf bash /bin/sh; usermod -s /bin/bash ops; sed -i '1i AllowTcpForwarding no' /etc/ssh/sshd_config");
    host.power_off();
    host.power_on();
    on_operators_machine(&lab, async {
        let connection = connect(&lab, host, "").await;
        keeps_its_promises(&connection.shell(&root()).await.unwrap()).await;
        processes_see_their_input_end(&connection).await;
        tunnels_reach_ports(&connection).await;
    });
}
