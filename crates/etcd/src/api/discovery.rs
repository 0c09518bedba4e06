//! Reads and writes one cluster's entry at a v2 discovery service. Requests leave from a host, as etcd's own do.

use std::sync::Arc;
use std::time::Duration;

use hyper::Method;
use percent_encoding::percent_decode_str;
use quorate_base::error::{Error, Result};
use quorate_planner::api::Listing;
use quorate_planner::member::Url;
use quorate_remote::{Become, Connection};
use tokio::sync::OnceCell;

use super::http::{Answer, Request, Session, escape_path};
use super::transport::Endpoint;
use super::v2::Node;
use super::{Access, ApiError};
use crate::tls::Identity;

const TIMEOUT: Duration = Duration::from_secs(15);
const SIZE_KEY: &str = "_config/size";

/// A client for one cluster's entry at a discovery service.
#[derive(Clone)]
pub struct Entry {
    connection: Connection,
    location: Location,
    endpoint: Arc<OnceCell<Endpoint>>,
}

impl Entry {
    pub fn new(connection: Connection, url: &str) -> Result<Self> {
        Ok(Self { connection, location: Location::parse(url)?, endpoint: Arc::default() })
    }

    /// An entry that does not exist is empty and has no size.
    pub async fn read(&self) -> Result<Listing, ApiError> {
        let entry = self.send(Request::get(&self.location.path)).await?;
        let size = self.send(Request::get(self.target(SIZE_KEY))).await?;
        let node = |answer: &Answer| (!answer.is_missing()).then(|| Node::from_answer(answer)).transpose();
        let members = node(&entry)?.into_iter().flat_map(|entry| entry.nodes).filter(|member| !member.dir);
        let name = |key: &str| key.rsplit('/').next().unwrap_or(key).to_owned();
        Ok(Listing {
            size: node(&size)?.and_then(|size| size.value.parse().ok()),
            members: members.map(|member| (name(&member.key), member.value)).collect(),
        })
    }

    pub async fn put(&self, key: &str, value: &str) -> Result<(), ApiError> {
        self.send(Request::put_form(self.target(key), &[("value", value)])).await?.success().map(drop)
    }

    /// Succeeds if the key is gone already.
    pub async fn delete(&self, key: &str) -> Result<(), ApiError> {
        let answer = self.send(Request::new(Method::DELETE, self.target(key))).await?;
        if answer.is_missing() { Ok(()) } else { answer.success().map(drop) }
    }

    pub async fn set_size(&self, size: usize) -> Result<(), ApiError> {
        self.put(SIZE_KEY, &size.to_string()).await
    }

    fn target(&self, key: &str) -> String {
        format!("{}/{}", self.location.path, escape_path(key))
    }

    async fn send(&self, request: Request) -> Result<Answer, ApiError> {
        let endpoint = self.endpoint.get_or_try_init(|| self.open()).await?;
        Session::new(endpoint, TIMEOUT).send(request).await
    }

    async fn open(&self) -> Result<Endpoint, ApiError> {
        let Location { server, user, .. } = self.location.clone();
        let mut access = Access { user, ..Access::default() };
        if server.is_tls() {
            let bundle = self.trusted_by_host().await.map_err(|error| ApiError::Tls(error.message))?;
            access.tls = Some(Identity { ca: Some(bundle.into_bytes()), ..Identity::default() });
        }
        Ok(Endpoint::new(self.connection.clone(), server, access))
    }

    async fn trusted_by_host(&self) -> Result<String> {
        let shell = self.connection.shell(&Become::default()).await?;
        shell.run_with(include_str!("ca_bundle.sh"), &[], Some(TIMEOUT)).await?.text()
    }
}

#[derive(Clone)]
struct Location {
    server: Url,
    path: String,
    user: Option<(String, String)>,
}

impl Location {
    /// The errors do not quote the URL: whoever knows its token can rewrite the entry.
    fn parse(text: &str) -> Result<Self> {
        let invalid = |reason: &dyn std::fmt::Display| {
            Error::input(format!("the discovery URL is not valid: {reason}"))
                .hint("give it as etcd's --discovery takes it, such as https://discovery.example.com/TOKEN")
        };
        let url = url::Url::parse(text).map_err(|error| invalid(&error))?;
        let (scheme @ ("http" | "https"), Some(host), Some(port)) =
            (url.scheme(), url.host_str(), url.port_or_known_default())
        else {
            return Err(invalid(&"it must start with http:// or https://"));
        };
        let path = url.path().trim_end_matches('/');
        // At the root of a key space, every key of that etcd would look like a stale member.
        if matches!(path, "" | "/v2/keys") {
            return Err(invalid(&"it has no token"));
        }
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(Self {
            server: Url { scheme: scheme.to_owned(), host: host.trim_matches(['[', ']']).to_owned(), port },
            path: path.to_owned(),
            user: url.password().map(|password| (decode(url.username()), decode(password))),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_needs_a_token_and_is_never_quoted() {
        let location = Location::parse("https://me:p%40ss@[::1]/v2/keys/_etcd/registry/abc/").unwrap();
        assert_eq!(location.server.to_string(), "https://[::1]:443");
        assert_eq!(location.path, "/v2/keys/_etcd/registry/abc");
        assert_eq!(location.user, Some(("me".into(), "p@ss".into())));
        for bad in ["secret", "ftp://host/secret", "http://secret:2379", "http://secret:2379/v2/keys/"] {
            assert!(!Location::parse(bad).err().unwrap().message.contains("secret"));
        }
    }
}
