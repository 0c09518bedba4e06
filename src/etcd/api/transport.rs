//! A byte stream to one of etcd's ports, through the host and inside TLS if the URL asks for it.

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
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
        match TlsConnector::from(Arc::new(config)).connect(name, tunnel).await {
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

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(ApiError::TimedOut))
}
