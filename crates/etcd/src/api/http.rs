//! Sends HTTP/1.1 requests to the v2 API, the peer port and discovery services.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::future::{Either, select};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{HeaderMap, Method, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use quorate_planner::member::ClusterId;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ApiError;
use super::trace::{self, Trace};
use super::transport::{Endpoint, Protocol, Stream, within};

/// The v2 API has no paging, so one answer can be the whole store.
const LARGEST_ANSWER: usize = 512 << 20;
const RESERVED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

pub fn escape_path(path: &str) -> String {
    utf8_percent_encode(path, RESERVED_IN_PATHS).to_string()
}

/// An HTTP request: its method, its path with the query, and its body.
#[derive(Clone)]
pub struct Request {
    method: Method,
    target: String,
    body: Option<(&'static str, String)>,
}

impl Request {
    pub fn new(method: Method, target: impl Into<String>) -> Self {
        Self { method, target: target.into(), body: None }
    }

    pub fn get(target: impl Into<String>) -> Self {
        Self::new(Method::GET, target)
    }

    pub fn put_form(target: impl Into<String>, fields: &[(&str, &str)]) -> Self {
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Self { body: Some(("application/x-www-form-urlencoded", form)), ..Self::new(Method::PUT, target) }
    }

    pub fn json(self, body: &serde_json::Value) -> Self {
        Self { body: Some(("application/json", body.to_string())), ..self }
    }
}

/// An HTTP response, with its whole body.
pub struct Answer {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn cluster(&self) -> Result<ClusterId, ApiError> {
        let id = self.header("x-etcd-cluster-id").and_then(|id| id.parse().ok());
        id.ok_or_else(|| ApiError::Other("the answer has no cluster ID, so it is not from etcd".to_owned()))
    }

    pub fn is_missing(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    /// The v2 API's `errorCode`, which is more specific than the HTTP status.
    pub fn error_code(&self) -> Option<u64> {
        let body = self.status.is_client_error().then(|| serde_json::from_slice::<serde_json::Value>(&self.body));
        body?.ok()?["errorCode"].as_u64()
    }

    pub fn success(self) -> Result<Self, ApiError> {
        if self.status.is_success() { Ok(self) } else { Err(self.refusal()) }
    }

    pub fn json<T: DeserializeOwned>(&self, what: &str) -> Result<T, ApiError> {
        if !self.status.is_success() {
            return Err(self.refusal());
        }
        // serde's messages can quote a value, and values can be secrets.
        serde_json::from_slice(&self.body)
            .map_err(|error| ApiError::malformed(what, format_args!("unexpected JSON at column {}", error.column())))
    }

    fn refusal(&self) -> ApiError {
        #[derive(Deserialize)]
        struct Refusal {
            message: String,
            #[serde(default)]
            cause: String,
        }
        let Refusal { message, cause } = serde_json::from_slice(&self.body).unwrap_or_else(|_| Refusal {
            message: String::from_utf8_lossy(&self.body).trim().chars().take(200).collect(),
            cause: String::new(),
        });
        if matches!(self.status, StatusCode::UNAUTHORIZED) {
            return ApiError::Auth(message);
        }
        [&cause, &message]
            .into_iter()
            .map(|text| ApiError::from_message(text))
            .find(|error| !matches!(error, ApiError::Other(_)))
            .unwrap_or_else(|| {
                let text = format!("{message} {cause}");
                ApiError::Other(format!("etcd answered {}: {}", self.status, text.trim().escape_debug()))
            })
    }
}

type Driver = Box<http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>>;

/// A series of requests over one connection, which is closed when the session is dropped.
pub struct Session<'a> {
    endpoint: &'a Endpoint,
    timeout: Duration,
    open: Option<(SendRequest<Full<Bytes>>, Driver)>,
}

impl<'a> Session<'a> {
    pub fn new(endpoint: &'a Endpoint, timeout: Duration) -> Self {
        Self { endpoint, timeout, open: None }
    }

    pub async fn send(&mut self, request: Request) -> Result<Answer, ApiError> {
        let trace = Trace::begin(self.endpoint.host(), &trace::http_request(&request.method, &request.target));
        let answer = self.round_trip(request).await;
        trace.end(match &answer {
            Ok(answer) if answer.status.is_success() => "ok",
            Ok(answer) => answer.status.canonical_reason().unwrap_or("failed"),
            Err(error) => error.kind(),
        });
        answer
    }

    async fn round_trip(&mut self, request: Request) -> Result<Answer, ApiError> {
        let request = self.compose(request)?;
        let (mut sender, mut driver) = match self.open.take() {
            Some(open) => open,
            None => within(self.timeout, Box::pin(connect(self.endpoint))).await?,
        };
        let (answer, is_open) = {
            let exchange = Box::pin(exchange(&mut sender, request, self.timeout));
            match select(exchange, &mut driver).await {
                Either::Left((answer, _)) => (answer?, true),
                Either::Right((Ok(()), exchange)) => (exchange.await?, false),
                Either::Right((Err(error), _)) => return Err(ApiError::from_transport(&error)),
            }
        };
        if is_open && answer.header("connection") != Some("close") {
            self.open = Some((sender, driver));
        }
        Ok(answer)
    }

    fn compose(&self, Request { method, target, body }: Request) -> Result<hyper::Request<Full<Bytes>>, ApiError> {
        let url = self.endpoint.url.to_string();
        let authority = url.split_once("://").map_or(url.as_str(), |(_, authority)| authority);
        let mut request = hyper::Request::builder().method(method).uri(target).header(HOST, authority);
        if let Some((user, password)) = &self.endpoint.access.user {
            let credentials = BASE64_STANDARD.encode(format!("{user}:{password}"));
            request = request.header(AUTHORIZATION, format!("Basic {credentials}"));
        }
        let (content_type, body) = body.unzip();
        if let Some(content_type) = content_type {
            request = request.header(CONTENT_TYPE, content_type);
        }
        request
            .body(Full::from(body.unwrap_or_default()))
            .map_err(|error| ApiError::Other(format!("cannot make a request to {url}: {error}")))
    }
}

async fn connect(endpoint: &Endpoint) -> Result<(SendRequest<Full<Bytes>>, Driver), ApiError> {
    let stream = TokioIo::new(endpoint.connect(Protocol::Http1).await?);
    let (sender, driver) = http1::handshake(stream).await.map_err(|error| ApiError::from_transport(&error))?;
    Ok((sender, Box::new(driver)))
}

/// The time-out applies to each pause in the data, so that a large answer on a slow link still arrives.
async fn exchange(
    sender: &mut SendRequest<Full<Bytes>>,
    request: hyper::Request<Full<Bytes>>,
    timeout: Duration,
) -> Result<Answer, ApiError> {
    let head = async {
        sender.ready().await?;
        sender.send_request(request).await
    };
    let response = within(timeout, async { head.await.map_err(|error| ApiError::from_transport(&error)) }).await?;
    let (head, body) = response.into_parts();
    let mut body = Limited::new(body, LARGEST_ANSWER);
    let mut bytes = Vec::new();
    while let Some(frame) = within(timeout, async { Ok(body.frame().await) }).await? {
        let frame = frame.map_err(|error| match error.is::<LengthLimitError>() {
            true => ApiError::Other(format!("etcd's answer is larger than {} MB", LARGEST_ANSWER >> 20)),
            false => ApiError::from_transport(error.as_ref()),
        })?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
    }
    Ok(Answer { status: head.status, headers: head.headers, body: bytes.into() })
}
