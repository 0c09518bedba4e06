//! One gRPC connection, made when it is needed and made again when it breaks.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use etcd_client::{Channel, ConnectOptions};
use hyper_util::rt::TokioIo;

use super::ApiError;
use super::transport::{Endpoint, Protocol, within};

pub struct Grpc {
    endpoint: Endpoint,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    channel: Option<Channel>,
    logged_in: Option<etcd_client::Client>,
}

impl Grpc {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, state: Mutex::default() }
    }

    /// Logs in only once etcd has turned the request away: a login needs quorum, and a status must not.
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
        let work = Box::pin(async move {
            let logged_in = self.state().logged_in.clone();
            let client = match logged_in {
                Some(client) => client,
                None => self.client(None).await?,
            };
            match (request(client).await.map_err(ApiError::from), &self.endpoint.access.user) {
                (Err(ApiError::Auth(_)), Some((user, password))) => {
                    self.state().logged_in = None;
                    let client = self.client(Some(ConnectOptions::new().with_user(user, password))).await?;
                    self.state().logged_in = Some(client.clone());
                    Ok(request(client).await?)
                }
                (outcome, _) => outcome,
            }
        });
        self.bounded(timeout, work)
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
        let user = user.map(|(name, password)| ConnectOptions::new().with_user(name, password));
        self.bounded(timeout, Box::pin(async move { Ok(request(self.client(user).await?).await?) }))
    }

    async fn bounded<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let outcome = within(timeout, work).await;
        // A connection that fell silent may be to a process that no longer exists.
        if let Err(ApiError::TimedOut | ApiError::Unreachable(_) | ApiError::Tls(_)) = outcome {
            *self.state() = State::default();
        }
        outcome
    }

    async fn client(&self, user: Option<ConnectOptions>) -> Result<etcd_client::Client, ApiError> {
        let channel = self.state().channel.get_or_insert_with(|| self.channel()).clone();
        Ok(etcd_client::Client::from_channel(channel, user).await?)
    }

    fn channel(&self) -> Channel {
        let endpoint = self.endpoint.clone();
        let connector = tower::service_fn(move |_| {
            let endpoint = endpoint.clone();
            async move { endpoint.connect(Protocol::Http2).await.map(TokioIo::new) }
        });
        // The connector knows where to go and does TLS itself, so tonic's own URL is only a label.
        Channel::Tonic(
            tonic::transport::Endpoint::from_static("http://localhost").connect_with_connector_lazy(connector),
        )
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
