//! A byte stream to one of etcd's ports, through the host and inside TLS if the URL asks for it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsConnector;

use super::{Access, ApiError};
use crate::etcd::member::Url;
use crate::etcd::tls::{self, Names};
use crate::remote::{Connection, Tunnel};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

#[derive(Clone, Copy)]
pub enum Protocol {
    Http1,
    Http2,
}

#[derive(Clone)]
pub struct Endpoint {
    connection: Connection,
    pub url: Url,
    pub access: Arc<Access>,
}

impl Endpoint {
    pub fn new(connection: Connection, url: Url, access: Access) -> Self {
        Self { connection, url, access: Arc::new(access) }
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
        let Access { tls, server_names, chain_only, .. } = self.access.as_ref();
        let names = match chain_only {
            true => Names::Unchecked,
            false => Names::OneOf([&self.url.host].into_iter().chain(server_names).cloned().collect()),
        };
        let mut config = tls::client_config(tls.as_ref().unwrap_or(&tls::Identity::default()), names)
            .map_err(|error| ApiError::Tls(error.message))?;
        if let Protocol::Http2 = protocol {
            config.alpn_protocols = vec![b"h2".to_vec()];
        }
        // The name serves only for SNI, which an address turns off.
        let name = ServerName::try_from(self.url.host.clone()).unwrap_or(std::net::Ipv4Addr::LOCALHOST.into());
        match TlsConnector::from(Arc::new(config)).connect(name, HearOut(tunnel)).await {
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
/// passed over, so that the error comes from reading what it said.
struct HearOut(Tunnel);

impl AsyncRead for HearOut {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for HearOut {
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
