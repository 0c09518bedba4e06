//! Logs the line that `-v` shows for each request. It names no key, user or token, and so quotes none of etcd's
//! messages.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

/// The log line of one request. It is written on drop, so that an abandoned request is shown too.
pub struct Trace<'a> {
    host: &'a str,
    /// Shared because only the channel learns which gRPC method is called.
    pub request: Arc<Mutex<String>>,
    began: Instant,
    outcome: &'a str,
}

impl<'a> Trace<'a> {
    pub fn begin(host: &'a str, request: &str) -> Self {
        Self { host, request: Arc::new(Mutex::new(request.to_owned())), began: Instant::now(), outcome: "no answer" }
    }

    pub fn end(mut self, outcome: &'a str) {
        self.outcome = outcome;
    }
}

impl Drop for Trace<'_> {
    fn drop(&mut self) {
        let (host, outcome, request) = (self.host, self.outcome, self.request.lock());
        let elapsed_ms = u64::try_from(self.began.elapsed().as_millis()).unwrap_or(u64::MAX);
        tracing::info!(host, request = request.as_str(), elapsed_ms, outcome, "etcd request");
    }
}

/// Names an HTTP request by its API alone, since the rest of a path can be a key or a discovery token.
pub fn http_request(method: &hyper::Method, target: &str) -> String {
    const APIS: [&str; 7] =
        ["/v2/keys", "/v2/members", "/v2/auth", "/v2/stats", "/members/hashkv", "/members", "/version"];
    format!("{method} {}", APIS.into_iter().find(|api| target.starts_with(api)).unwrap_or("discovery"))
}
