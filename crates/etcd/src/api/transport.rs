//! Opens a byte stream to one of etcd's ports, through the host's SSH connection, with TLS if the URL asks for it.

use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use quorate_base::quote::quote;
use quorate_planner::certificate::Certificate;
use quorate_planner::member::Url;
use quorate_remote::{Connection, Shell, Tunnel};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

use super::{Access, ApiError};
use crate::tls::{self, Names};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// The HTTP version to use on a connection. gRPC needs HTTP/2.
#[derive(Clone, Copy)]
pub enum Protocol {
    Http1,
    Http2,
}

/// One port of etcd, with the connection and the credentials that reach it.
#[derive(Clone)]
pub struct Endpoint {
    connection: Connection,
    pub url: Url,
    pub access: Arc<Access>,
}

/// The client port of each host that has been dialled, by the host's name. A learner's client logs in at one of these.
#[derive(Default)]
pub struct KnownEndpoints(Mutex<BTreeMap<String, Endpoint>>);

impl KnownEndpoints {
    pub(super) fn insert(&self, endpoint: Endpoint) {
        self.0.lock().insert(endpoint.host().to_owned(), endpoint);
    }
}

/// The certificate that etcd makes for itself under `auto-tls`. A new member has none until it starts.
pub struct SelfSigned {
    shell: Shell,
    path: String,
    pem: OnceCell<Vec<u8>>,
}

impl SelfSigned {
    pub fn new(shell: Shell, path: String, pem: Option<Vec<u8>>) -> Self {
        Self { shell, path, pem: OnceCell::new_with(pem) }
    }

    async fn pem(&self) -> Option<&[u8]> {
        let read = || async {
            let output = self.shell.run(&format!("cat -- {}", quote(&self.path))).await.map_err(drop)?;
            // etcd may be writing it just now.
            Certificate::parse(&output.stdout).map(|_| output.stdout).map_err(drop)
        };
        self.pem.get_or_try_init(read).await.ok().map(Vec::as_slice)
    }
}

impl Endpoint {
    pub fn new(connection: Connection, url: Url, access: Access) -> Self {
        Self { connection, url, access: Arc::new(access) }
    }

    /// The same host and credentials at another port.
    pub fn at(&self, url: Url) -> Self {
        Self { url, ..self.clone() }
    }

    pub fn host(&self) -> &str {
        self.access.host.as_deref().unwrap_or_else(|| self.connection.address())
    }

    /// The client ports of the cluster's other hosts.
    pub fn others(&self) -> Vec<Self> {
        let Some(all) = Weak::upgrade(&self.access.others) else { return Vec::new() };
        all.0.lock().values().filter(|other| other.host() != self.host()).cloned().collect()
    }

    /// The certificates to trust and to present. A gateway passes on a voter's certificate, so the other hosts'
    /// certificates are trusted too.
    async fn identity(&self) -> tls::Identity {
        let mut identity = self.access.tls.clone().unwrap_or_default();
        if let Some(own) = &self.access.self_signed {
            let others = self.others();
            let theirs = others.iter().filter_map(|other| other.access.self_signed.as_ref()?.pem.get());
            for pem in own.pem().await.into_iter().chain(theirs.map(Vec::as_slice)) {
                identity.ca.get_or_insert_default().extend([b"\n", pem].concat());
            }
        }
        identity
    }

    pub async fn connect(&self, protocol: Protocol) -> Result<Box<dyn Stream>, ApiError> {
        let Url { scheme, host, port } = &self.url;
        if !matches!(scheme.as_str(), "http" | "https") {
            return Err(ApiError::Other(format!("{}: only http and https URLs can be dialled", self.url)));
        }
        let tunnel = self.connection.dial(host, *port).await.map_err(|error| ApiError::Unreachable(error.message))?;
        if self.url.is_tls() { self.secure(tunnel, protocol).await } else { Ok(Box::new(tunnel)) }
    }

    async fn secure(&self, tunnel: Tunnel, protocol: Protocol) -> Result<Box<dyn Stream>, ApiError> {
        let Access { server_names, chain_only, .. } = self.access.as_ref();
        let names = match chain_only {
            true => Names::Unchecked,
            false => Names::OneOf([&self.url.host].into_iter().chain(server_names).cloned().collect()),
        };
        let mut config =
            tls::client_config(&self.identity().await, names).map_err(|error| ApiError::Tls(error.message))?;
        if let Protocol::Http2 = protocol {
            config.alpn_protocols = vec![b"h2".to_vec()];
        }
        // The name serves only for SNI, which an address turns off.
        let name = ServerName::try_from(self.url.host.clone()).unwrap_or(std::net::Ipv4Addr::LOCALHOST.into());
        match TlsConnector::from(Arc::new(config)).connect(name, IgnoreWriteErrors(tunnel)).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::General(reason)) => ApiError::Tls(reason.clone()),
                Some(rustls::Error::InvalidMessage(_)) => ApiError::Tls(format!("{} does not speak TLS", self.url)),
                Some(other) => ApiError::Tls(other.to_string()),
                None => ApiError::Unreachable(format!("{} hung up during the TLS handshake: {error}", self.url)),
            }),
        }
    }
}

/// A server that refuses our certificate says why and hangs up, often while we are still writing. Failed writes are
/// ignored, so that the error which we report is the server's TLS alert.
struct IgnoreWriteErrors(Tunnel);

impl AsyncRead for IgnoreWriteErrors {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for IgnoreWriteErrors {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes).map(|written| Ok(written.unwrap_or(bytes.len())))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context).map(|_| Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context).map(|_| Ok(()))
    }
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(ApiError::TimedOut))
}
