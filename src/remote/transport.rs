//! The two ways to a host: SSH, and being on it.

use std::process::Stdio;

use tokio::net::TcpStream;
use tokio::process::Command;

use super::Tunnel;
use super::stream::{Pipes, Scanner};
use crate::error::{Error, Result};

pub enum Transport {
    Local,
}

impl Transport {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local)
    }

    pub fn is_lost(&self) -> bool {
        false
    }

    pub async fn execute(&self, command: &str) -> Result<Pipes> {
        execute_locally(command)
    }

    pub async fn execute_on_terminal(&self, _: &str) -> Result<()> {
        Err(Error::failed("the local connection has no terminal to give"))
    }

    pub async fn forward(&self, host: &str, port: u16) -> Result<Option<Tunnel>> {
        let (reader, writer) = TcpStream::connect((host, port)).await.map_err(Error::failed)?.into_split();
        Ok(Some(Tunnel::new(Box::new(reader), Box::new(writer))))
    }
}

pub fn execute_locally(command: &str) -> Result<Pipes> {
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
