//! The machine that quorate runs on, as a host.

use std::process::Stdio;

use futures::FutureExt;
use futures::future::BoxFuture;
use quorate_base::error::{Error, Result};
use tokio::net::TcpStream;
use tokio::process::Command;

use super::stream::{Pipes, Scanner};
use super::transport::Transport;
use super::tunnel::{self, Tunnel};

pub struct Local;

impl Transport for Local {
    fn execute<'a>(&'a self, command: &'a str) -> BoxFuture<'a, Result<Pipes>> {
        async { spawn(command) }.boxed()
    }

    fn execute_on_terminal<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<()>> {
        async { Err(Error::failed("the local connection has no terminal to give")) }.boxed()
    }

    fn forward<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, Result<Option<Tunnel>>> {
        async move { TcpStream::connect((host, port)).await.and_then(tunnel::over).map(Some).map_err(Error::failed) }
            .boxed()
    }

    fn is_local(&self) -> bool {
        true
    }

    fn loss(&self) -> Option<Error> {
        None
    }

    fn is_distrusted(&self) -> bool {
        false
    }
}

fn spawn(command: &str) -> Result<Pipes> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = shell.spawn().map_err(|cause| Error::failed(cause).within("cannot start /bin/sh"))?;
    match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
        (Some(stdin), Some(stdout), Some(stderr)) => {
            Ok(Pipes { stdin: Box::new(stdin), stdout: Scanner::new(stdout), stderr: Scanner::new(stderr) })
        }
        _ => Err(Error::failed("/bin/sh started without its pipes")),
    }
}
