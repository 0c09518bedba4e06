//! Manages the gRPC connection to one member: it connects on demand, reconnects, and logs in where etcd requires it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use etcd_client::{Channel, GetOptions};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper::header::{HeaderName, HeaderValue};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use super::ApiError;
use super::trace::Trace;
use super::transport::{Endpoint, Protocol, within};

/// How often to check whether a learner has applied a login, and whether more members have become known.
const POLL: Duration = Duration::from_millis(50);
const TRIES_PER_TOKEN: usize = 10;
/// A login that takes longer than this is either waiting for a quorum or hashing on a busy host.
const SLOW_LOGIN: Duration = Duration::from_millis(50);
/// How much of a snapshot may be on its way, which bounds the speed on a slow link.
const WINDOW_BYTES: u32 = 8 << 20;

const TOKEN_HEADER: HeaderName = HeaderName::from_static("token");

type Token = HeaderValue;

/// A gRPC connection to one member, with its authentication token.
pub struct Grpc {
    endpoint: Endpoint,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    channel: Option<tonic::transport::Channel>,
    token: Option<Token>,
}

impl Grpc {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, state: Mutex::default() }
    }

    /// Logs in only after etcd has refused the request, because a login needs a quorum and many requests do not.
    ///
    /// The future is boxed because etcd-client's are so large that a few in one caller overflow its stack.
    pub fn call<T, F>(
        &self,
        timeout: Duration,
        request: impl Fn(etcd_client::Client) -> F,
    ) -> impl Future<Output = Result<T, ApiError>>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        Box::pin(async move {
            let lacks_quorum = AtomicBool::new(false);
            let work = async {
                let token = self.state.lock().token.clone();
                match (self.send(token, &request).await, &self.endpoint.access.user) {
                    (Err(ApiError::Auth(_)), Some(user)) => self.send_as(user, &request, &lacks_quorum).await,
                    (outcome, _) => outcome,
                }
            };
            match self.bounded(timeout, work).await {
                Err(ApiError::TimedOut | ApiError::NoLeader) if lacks_quorum.load(Ordering::Relaxed) => {
                    Err(ApiError::LoginNeedsQuorum)
                }
                outcome => outcome,
            }
        })
    }

    /// Calls as the given user, or as nobody, whatever credentials we hold.
    pub fn call_as<T, F>(
        &self,
        user: Option<(&str, &str)>,
        timeout: Duration,
        request: impl FnOnce(etcd_client::Client) -> F,
    ) -> impl Future<Output = Result<T, ApiError>>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let work = async move {
            let token = match user {
                Some((name, password)) => Some(self.log_in(name, password).await?),
                None => None,
            };
            self.send(token, request).await
        };
        Box::pin(self.bounded(timeout, work))
    }

    /// Logs in and sends the request. `lacks_quorum` stays true until some answer proves that there is a quorum.
    async fn send_as<T, F>(
        &self,
        user @ (name, password): &(String, String),
        request: &impl Fn(etcd_client::Client) -> F,
        lacks_quorum: &AtomicBool,
    ) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        lacks_quorum.store(true, Ordering::Relaxed);
        let look_for_quorum = async {
            tokio::time::sleep(SLOW_LOGIN).await;
            // etcd checks permissions only after the quorum has answered the read.
            let read = |mut etcd: etcd_client::Client| async move {
                etcd.get("health", Some(GetOptions::new().with_count_only())).await
            };
            if let Ok(_) | Err(ApiError::Auth(_)) = self.send(None, read).await {
                lacks_quorum.store(false, Ordering::Relaxed);
            }
            std::future::pending().await
        };
        let login = tokio::select! { login = self.log_in(name, password) => login, never = look_for_quorum => never };
        match login {
            Err(ApiError::NotForLearner) => self.send_to_learner(user, request, lacks_quorum).await,
            login => {
                let token = login?;
                lacks_quorum.store(false, Ordering::Relaxed);
                self.state.lock().token = Some(token.clone());
                self.send(Some(token), request).await
            }
        }
    }

    /// A learner takes no login, but accepts a voter's token. We do not know here which of the other hosts are voters of
    /// its cluster, so each is tried. A learner serves only reads, which are safe to repeat.
    async fn send_to_learner<T, F>(
        &self,
        (name, password): &(String, String),
        request: &impl Fn(etcd_client::Client) -> F,
        lacks_quorum: &AtomicBool,
    ) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        // The outer error says that this member gave no token that the learner accepts.
        let with_token_of = |member: Endpoint| async move {
            let token = Self::new(member).log_in(name, password).await?;
            lacks_quorum.store(false, Ordering::Relaxed);
            let mut outcome = self.send(Some(token.clone()), request).await;
            // The token is valid only once the learner has applied the login.
            for _ in 1..TRIES_PER_TOKEN {
                let Err(ApiError::Auth(_)) = outcome else { break };
                tokio::time::sleep(POLL).await;
                outcome = self.send(Some(token.clone()), request).await;
            }
            if let Err(refusal @ ApiError::Auth(_)) = outcome {
                return Err(refusal);
            }
            self.state.lock().token = Some(token);
            Ok(outcome)
        };
        let (mut tries, mut asked, mut refusal) = (FuturesUnordered::new(), BTreeSet::new(), None);
        loop {
            let others = self.endpoint.others().into_iter();
            tries.extend(others.filter(|member| asked.insert(member.host().to_owned())).map(with_token_of));
            if let Some(refusal) = refusal.take_if(|_| tries.is_empty()) {
                return Err(refusal);
            }
            tokio::select! {
                Some(ended) = tries.next() => match ended {
                    Ok(outcome) => return outcome,
                    Err(cause @ ApiError::Auth(_)) => refusal = Some(cause),
                    Err(_) => {}
                },
                () = tokio::time::sleep(POLL) => {}
            }
        }
    }

    async fn log_in(&self, name: &str, password: &str) -> Result<Token, ApiError> {
        let log_in = |etcd: etcd_client::Client| async move {
            etcd.auth_client().authenticate(name.to_owned(), password.to_owned()).await
        };
        let answer = self.send(None, log_in).await?;
        let mut token = Token::from_str(answer.token()).map_err(|error| ApiError::malformed("token", error))?;
        token.set_sensitive(true);
        Ok(token)
    }

    /// Sends one request. etcd-client can only use a token from its own login, so the channel adds ours.
    async fn send<T, F>(
        &self,
        token: Option<Token>,
        request: impl FnOnce(etcd_client::Client) -> F,
    ) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let trace = Trace::begin(self.endpoint.host(), "gRPC");
        let name = Arc::clone(&trace.request);
        let channel = self.state.lock().channel.get_or_insert_with(|| self.channel()).clone();
        let channel = channel.map_request(move |mut request: hyper::Request<tonic::body::Body>| {
            request.uri().path().trim_start_matches("/etcdserverpb.").clone_into(&mut name.lock());
            request.headers_mut().extend(token.clone().map(|token| (TOKEN_HEADER, token)));
            request
        });
        let channel = Channel::Custom(BoxCloneSyncService::new(channel.map_err(tower::BoxError::from)));
        let client = etcd_client::Client::from_channel(channel, None).await?;
        let outcome = Box::pin(request(client)).await.map_err(ApiError::from);
        trace.end(outcome.as_ref().map_or_else(ApiError::kind, |_| "ok"));
        outcome
    }

    async fn bounded<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let outcome = within(timeout, work).await;
        // A connection that stopped answering may lead to a process that no longer exists.
        if let Err(ApiError::TimedOut | ApiError::Unreachable(_) | ApiError::Tls(_)) = outcome {
            *self.state.lock() = State::default();
        }
        outcome
    }

    fn channel(&self) -> tonic::transport::Channel {
        let endpoint = self.endpoint.clone();
        let connector = tower::service_fn(move |_| {
            let endpoint = endpoint.clone();
            async move { endpoint.connect(Protocol::Http2).await.map(TokioIo::new) }
        });
        // The connector knows where to go and does TLS itself, so tonic's own URL is only a label.
        tonic::transport::Endpoint::from_static("http://localhost")
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .connect_with_connector_lazy(connector)
    }
}
