//! The byte stream that SSH runs over: a TCP connection, or a ProxyCommand.

use std::net::{SocketAddr, ToSocketAddrs};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use futures::future::select_ok;
use quorate_base::error::{Error, Result};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::settings::{AddressFamily, Settings};
use crate::tunnel::{self, Tunnel};

/// How long one address of a name has before the next is tried alongside.
const ADDRESS_HEAD_START: Duration = Duration::from_millis(250);

pub async fn connect_directly(settings: &Settings) -> Result<Tunnel> {
    let addresses = resolve(&settings.destination.host, settings.destination.port).await?;
    let addresses = addresses.into_iter().filter(|address| match settings.address_family {
        AddressFamily::Any => true,
        AddressFamily::V4 => address.is_ipv4(),
        AddressFamily::V6 => address.is_ipv6(),
    });
    let attempt = |(address, place): (SocketAddr, u32)| async move {
        if place > 0 {
            sleep(ADDRESS_HEAD_START * place).await;
        }
        tunnel::over(TcpStream::connect(address).await?)
    };
    let attempts: Vec<_> = addresses.zip(0..).map(attempt).map(Box::pin).collect();
    if attempts.is_empty() {
        return Err(Error::failed("the name does not resolve"));
    }
    let limit = settings.tcp_timeout.unwrap_or(Duration::MAX);
    let connected = timeout(limit, select_ok(attempts)).await;
    let connected = connected.map_err(|_| Error::failed(format!("no answer within {} s", limit.as_secs_f32())))?;
    connected.map(|(tunnel, _)| tunnel).map_err(|cause| Error::failed(cause.kind()))
}

/// Uses a thread of its own, as the runtime would wait at exit for one of its threads that a dead name server holds up.
async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    if let Ok(address) = host.parse() {
        return Ok(vec![SocketAddr::new(address, port)]);
    }
    let (name, (answer, answered)) = ((host.to_owned(), port), oneshot::channel());
    let lookup = move || answer.send(name.to_socket_addrs().into_iter().flatten().collect());
    thread::Builder::new().spawn(lookup).map_err(Error::failed)?;
    answered.await.map_err(Error::failed)
}

pub fn start_proxy(command: &str) -> Result<(Tunnel, Child)> {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(format!("exec {command}")).kill_on_drop(true);
    let child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.map_err(|cause| Error::failed(cause).within("cannot start the ProxyCommand"))?;
    let (stdout, stdin) =
        child.stdout.take().zip(child.stdin.take()).ok_or_else(|| Error::failed("the ProxyCommand has no pipes"))?;
    Ok((tunnel::join(Box::new(stdout), Box::new(stdin)), child))
}

/// The usual soft limit of 1024 open files, or 256 on macOS, is less than a fleet needs.
pub fn allow_many_sockets() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < WANTED) {
        let current = Some(limit.maximum.map_or(WANTED, |maximum| maximum.min(WANTED)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
