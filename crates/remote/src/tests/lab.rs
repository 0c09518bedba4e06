//! The shell protocol over real SSH, and what of SSH cannot be seen from the command line.

use std::sync::Arc;
use std::time::Duration;

use lab::{Host, Lab};
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{sleep, timeout};
use zeroize::Zeroizing;

use super::{TIMEOUT, every_byte, keeps_its_promises, wait_until};
use crate::{Become, BecomeOptions, Connection, Connector, Method, Target};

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
    Become::User(BecomeOptions {
        method: Method::Sudo,
        user: "root".into(),
        password: None,
        program: None,
        flags: None,
    })
}

fn on_operators_machine(lab: &Lab, test: impl Future<Output = ()>) {
    lab.enter_operator_network();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async { timeout(2 * TIMEOUT, test).await.expect("the test hung") });
}

fn target(lab: &Lab, host: &Host, options: &str) -> Target {
    let (user, key, known_hosts) = (lab.user(), lab.private_key(), lab.write_known_hosts());
    let arguments = format!("-F none -l {user} -i {key:?} -o UserKnownHostsFile={known_hosts:?} {options}");
    Target {
        host: host.address().to_string(),
        arguments: shlex::split(&arguments).unwrap(),
        password: None,
        default_timeout: TIMEOUT,
        tcp_timeout: None,
        sends_environment: false,
    }
}

async fn connect(lab: &Lab, host: &Host, options: &str) -> Connection {
    Connector::new(Arc::new(Nobody)).connect(&target(lab, host, options)).await.unwrap()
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

#[test]
fn the_tcp_time_out_covers_only_the_connection_and_yields_to_the_operators() {
    let lab = lab::require!();
    let host = &lab.boot(&["silent"])[0];
    on_operators_machine(&lab, async {
        let connect = async |options| {
            let target = Target { tcp_timeout: Some(Duration::from_secs(1)), ..target(&lab, host, options) };
            Connector::new(Arc::new(Nobody)).connect(&target).await.map(drop).map_err(Error::from)
        };
        // The kernel accepts connections for an sshd that is stopped.
        host.sh("systemctl kill --signal STOP ssh");
        let wake = async {
            sleep(Duration::from_secs(3)).await;
            host.sh("systemctl kill --signal CONT ssh");
        };
        tokio::join!(connect(""), wake).0.unwrap();

        host.firewall("tcp dport 22 drop");
        for (options, expected) in [("", "no answer within 1 s"), ("-o ConnectTimeout=2", "timed out after 2 s")] {
            let error = connect(options).await.unwrap_err();
            assert!(error.message.ends_with(expected), "{error}");
        }
    });
}
