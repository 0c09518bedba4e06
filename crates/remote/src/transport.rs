//! The two ways to a host: SSH, and being on it.

use std::process::Stdio;

use quorate_base::error::{Error, Result};
use tokio::net::TcpStream;
use tokio::process::Command;

use super::Tunnel;
use super::ssh::Client;
use super::stream::{Pipes, Scanner};

pub enum Transport {
    Local,
    Ssh(Client),
}

impl Transport {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local)
    }

    pub fn is_lost(&self) -> bool {
        self.loss().is_some()
    }

    /// Why the connection has ended, if it has.
    pub fn loss(&self) -> Option<Error> {
        match self {
            Self::Local => None,
            Self::Ssh(client) => client.loss(),
        }
    }

    /// Whether the host key has changed and was let through.
    pub fn is_distrusted(&self) -> bool {
        matches!(self, Self::Ssh(client) if client.is_distrusted())
    }

    pub async fn execute(&self, command: &str) -> Result<Pipes> {
        match self {
            Self::Local => execute_locally(command),
            Self::Ssh(client) => client.execute(command, false).await,
        }
    }

    /// Starts a command whose terminal stays open, and unread, until it ends.
    pub async fn execute_on_terminal(&self, command: &str) -> Result<()> {
        let Self::Ssh(client) = self else {
            return Err(Error::failed("the local connection has no terminal to give"));
        };
        client.execute(command, true).await?.stdout.drain();
        Ok(())
    }

    /// Gives `None` if sshd forbids TCP forwarding.
    pub async fn forward(&self, host: &str, port: u16) -> Result<Option<Tunnel>> {
        match self {
            Self::Local => {
                let socket = TcpStream::connect((host, port)).await.map_err(Error::failed)?;
                Tunnel::over(socket).map(Some).map_err(Error::failed)
            }
            Self::Ssh(client) => client.forward(host, port).await,
        }
    }
}

fn execute_locally(command: &str) -> Result<Pipes> {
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
