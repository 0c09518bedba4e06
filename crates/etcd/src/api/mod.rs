//! Talks to a running etcd through its host's SSH connection.

mod contents;
pub mod discovery;
mod error;
mod grpc;
mod http;
mod maintenance;
mod membership;
mod peer;
#[cfg(test)]
pub mod tests;
mod trace;
mod transport;
mod v2;

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use quorate_planner::member::Url;
use quorate_planner::version::Version;
use quorate_remote::Connection;

use crate::tls;
use grpc::Grpc;
use http::Session;
use transport::Endpoint;

pub use error::ApiError;
pub use peer::{peer_hash, peer_member_list};
pub use transport::{KnownEndpoints, SelfSigned};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// The certificates and credentials for one host's etcd.
#[derive(Clone, Default)]
pub struct Access {
    /// The host's name in the inventory.
    pub host: Option<String>,
    /// The client ports of the other hosts. The reference is weak because that list holds each host's `Access`.
    pub others: Weak<KnownEndpoints>,
    pub tls: Option<tls::Identity>,
    pub self_signed: Option<Arc<SelfSigned>>,
    /// Any of these may match the server's certificate, besides the URL's host.
    pub server_names: Vec<String>,
    /// A name and password for etcd's own authentication, v2 and v3.
    pub user: Option<(String, String)>,
    /// Accepts any name in a certificate that the CA signed, for those that carry none.
    pub chain_only: bool,
}

impl fmt::Debug for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Access")
            .field("tls", &self.tls)
            .field("server_names", &self.server_names)
            .field("user", &self.user.as_ref().map(|(name, _)| name))
            .field("chain_only", &self.chain_only)
            .finish_non_exhaustive()
    }
}

/// One member's client port. It connects on first use, and again after etcd restarts; it repeats no request that etcd
/// may have acted on.
#[derive(Clone)]
pub struct Client {
    endpoint: Endpoint,
    /// This differs from the gRPC port where `listen-client-http-urls` is set.
    http_endpoint: Endpoint,
    grpc: Arc<Grpc>,
    version: Version,
    timeout: Duration,
    hidden_keys: Arc<[String]>,
}

impl Client {
    pub fn new(connection: Connection, url: Url, version: Version, access: Access) -> Self {
        let endpoint = Endpoint::new(connection, url, access);
        let grpc = Arc::new(Grpc::new(endpoint.clone()));
        if let Some(others) = endpoint.access.others.upgrade() {
            others.insert(endpoint.clone());
        }
        let http_endpoint = endpoint.clone();
        Self { endpoint, http_endpoint, grpc, version, timeout: DEFAULT_TIMEOUT, hidden_keys: Arc::default() }
    }

    pub fn with_http_url(self, url: Url) -> Self {
        Self { http_endpoint: self.endpoint.at(url), ..self }
    }

    /// The same connection with a different time-out for each request.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// Whether the member answers gRPC now. 3.0 does not until every member has been upgraded from etcd 2.
    pub async fn serves_v3(&self) -> Result<bool, ApiError> {
        if self.version.series() != (3, 0) {
            return Ok(self.version.has_v3_api());
        }
        Ok(self.cluster_version().await?.is_some_and(|series| series >= (3, 0)))
    }

    fn http(&self) -> Session<'_> {
        Session::new(&self.http_endpoint, self.timeout)
    }

    /// Old servers ignore fields that they do not know, so an unsupported feature is refused here before it is sent.
    fn require(&self, is_supported: bool, feature: &str) -> Result<(), ApiError> {
        if is_supported { Ok(()) } else { Err(ApiError::Other(format!("etcd {} has no {feature}", self.version))) }
    }
}
