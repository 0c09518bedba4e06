//! Reaches a pod as if it were a host: its ports by port-forward, and a shell by exec in its helper pod.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::api::AttachParams;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_planner::statefulset::POD_ADDRESS;
use quorate_remote::{Connection, Pipes, Transport, Tunnel};
use tokio::io::AsyncWriteExt;

use crate::api::answer;
use crate::helper::START_LIMIT;
use crate::json::{name, text};
use crate::objects::HELPER_CONTAINER;
use crate::pod::Pod;
use crate::statefulset::StatefulSet;

const BUFFER_BYTES: usize = 1 << 20;
/// How long a command may go on after its input has ended.
const LINGER: Duration = Duration::from_secs(10);
/// The first shell also waits for the helper pod.
const TIMEOUT: Duration = START_LIMIT.saturating_add(Duration::from_secs(30));

struct PodTransport {
    set: Arc<StatefulSet>,
    /// The pod whose ports are meant.
    name: String,
    /// `None` for a one-off pod, which has no helper.
    member: Option<Arc<Pod>>,
}

pub fn to_pod(pod: &Arc<Pod>) -> Connection {
    let transport = PodTransport { set: pod.set.clone(), name: pod.name.clone(), member: Some(pod.clone()) };
    Connection::over(transport, &pod.name, TIMEOUT)
}

pub fn to_ports(set: &Arc<StatefulSet>, name: &str) -> Connection {
    Connection::over(PodTransport { set: set.clone(), name: name.to_owned(), member: None }, name, TIMEOUT)
}

/// This succeeds even if nothing listens. The stream then ends at once.
pub async fn forward(set: &StatefulSet, pod: &str, port: u16) -> Result<Tunnel> {
    let mut forwarder = answer(set.streams.portforward(pod, &[port])).await?;
    let stream = forwarder.take_stream(port).ok_or_else(|| Error::failed("port-forward gave no stream"))?;
    let (reader, writer) = tokio::io::split(stream);
    Ok(tokio::io::join(Box::new(reader), Box::new(writer)))
}

impl PodTransport {
    async fn exec(&self, command: &str) -> Result<Pipes> {
        let member = self.member.clone().ok_or_else(|| Error::failed("etcd's image has no shell"))?;
        // The caller may give up early, and must not leave a helper pod that nothing knows of.
        let helper = async move { member.with_helper(|it| (name(&it.pod).to_owned(), it.ended.clone())).await };
        let (helper, ended) = tokio::spawn(helper).await.map_err(Error::failed)??;
        let parameters = AttachParams::default().container(HELPER_CONTAINER).stdin(true);
        let parameters = parameters.max_stdin_buf_size(BUFFER_BYTES).max_stdout_buf_size(BUFFER_BYTES);
        let mut process = answer(self.set.streams.exec(&helper, ["sh", "-c", command], &parameters)).await?;
        let (Some(mut stdin), Some(stdout), Some(stderr), Some(status)) =
            (process.stdin(), process.stdout(), process.stderr(), process.take_status())
        else {
            return Err(Error::failed("exec gave no streams"));
        };
        // Dropping kube's own writer would not end the command's input, and dropping the process cuts its streams.
        let (input, mut relayed) = tokio::io::duplex(BUFFER_BYTES);
        tokio::spawn(async move {
            let feed = async {
                let _ = tokio::io::copy(&mut relayed, &mut stdin).await;
                let _ = stdin.shutdown().await;
                tokio::time::sleep(LINGER).await;
            };
            tokio::select! { () = feed => {}, _ = status => {}, () = ended.cancelled() => {} }
            drop(process);
        });
        Ok(Pipes::new(Box::new(input), Box::new(stdout), Box::new(stderr)))
    }

    /// Port-forward reaches only a pod's loopback address. Any other is dialled from the helper pod, but reading a
    /// cluster that serves starts none just for that.
    async fn dial(&self, host: &str, port: u16) -> Result<Tunnel> {
        if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
            return forward(&self.set, &self.name, port).await;
        }
        if !self.set.uses_helpers() {
            return Err(Error::failed("port-forward reaches only a port on the pod's loopback address"));
        }
        let pod = if host == POD_ADDRESS { self.set.pods.get(&self.name).await? } else { None };
        let address = pod.as_ref().map_or(host, |pod| text(&pod["status"]["podIP"]));
        if address.is_empty() || address.starts_with('-') {
            return Err(Error::failed("it has no address"));
        }
        let relay = Script::new().call("exec nc", &[address, &port.to_string()]).finish();
        let Pipes { stdin, stdout, stderr } = self.exec(&relay).await?;
        stderr.drain();
        Ok(tokio::io::join(stdout.into_reader(), stdin))
    }
}

impl Transport for PodTransport {
    fn execute<'a>(&'a self, command: &'a str) -> BoxFuture<'a, Result<Pipes>> {
        self.exec(command).boxed()
    }

    fn execute_on_terminal<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<()>> {
        async { Err(Error::failed("a helper pod is given no terminal")) }.boxed()
    }

    fn forward<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, Result<Option<Tunnel>>> {
        async move { self.dial(host, port).await.map(Some) }.boxed()
    }

    fn is_local(&self) -> bool {
        false
    }

    /// Each stream is a request of its own, so there is no connection to lose.
    fn loss(&self) -> Option<Error> {
        None
    }

    fn is_distrusted(&self) -> bool {
        false
    }
}
