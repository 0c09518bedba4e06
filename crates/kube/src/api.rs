//! Sends requests to the API server, each with a time limit, and words their errors.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::core::params::{DeleteParams, GetParams, ListParams, PostParams, Preconditions};
use kube::{Client, Config};
use quorate_base::error::{Error, Result};
use serde_json::Value;

use crate::json::{items, name, text};
use crate::lease::Lease;
use crate::permissions::ROLE_HINT;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(200);
/// Controllers write an object's status often, and each write conflicts with ours.
const MOST_CONFLICTS: usize = 20;

/// Finds the cluster and the credentials as kubectl does.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let unusable = |cause: &dyn std::error::Error| {
        Error::input(format!("cannot use the kubeconfig: {}", causes(cause)))
            .hint("name one with --kubeconfig or KUBECONFIG, and check --context")
    };
    let config = match (kubeconfig, context) {
        (Some(path), _) => {
            let file = Kubeconfig::read_from(path).map_err(|cause| unusable(&cause).within(path.display()))?;
            Config::from_custom_kubeconfig(file, &options).await.map_err(|cause| unusable(&cause))?
        }
        (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(|cause| unusable(&cause))?,
        (None, None) => Config::infer().await.map_err(|cause| unusable(&cause))?,
    };
    Client::try_from(config).map_err(|cause| unusable(&cause))
}

/// An error with those of its causes that its own text leaves out.
fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    chain.fold(error.to_string(), |all, cause| if all.contains(&cause) { all } else { format!("{all}: {cause}") })
}

/// `None` if the API server refuses for the reason that is `expected`, such as `NotFound`.
pub async fn send<T>(request: impl Future<Output = kube::Result<T>>, expected: &str) -> Result<Option<T>> {
    let silent = |_| Error::failed(format!("the API server gave no answer within {} s", REQUEST_TIMEOUT.as_secs()));
    match tokio::time::timeout(REQUEST_TIMEOUT, request).await.map_err(silent)? {
        Ok(answer) => Ok(Some(answer)),
        Err(kube::Error::Api(status)) if !expected.is_empty() && status.reason == expected => Ok(None),
        Err(kube::Error::Api(status)) => Err(match status.code {
            401 => Error::input("the API server does not accept the credentials").hint("check them with kubectl"),
            403 if status.message.contains(" cannot ") => Error::refused(&status.message).hint(ROLE_HINT),
            403 => Error::refused(&status.message),
            _ => Error::failed(status.message.trim()),
        }),
        Err(cause) => Err(Error::failed(format!("the request to the API server failed: {}", causes(&cause)))),
    }
}

/// As [`send`], where no refusal is expected.
pub async fn answer<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    send(request, "").await?.ok_or_else(|| Error::failed("the API server gave no answer"))
}

/// The state of something that is waited for.
pub enum Progress<T> {
    Done(T),
    /// Holds the reason.
    NotYet(String),
}

/// Asks until the answer is [`Progress::Done`] or an error, or `limit` has passed.
pub async fn wait_for<T, F>(what: &str, limit: Duration, ask: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<Progress<T>>>,
{
    let began = Instant::now();
    loop {
        match ask().await? {
            Progress::Done(value) => return Ok(value),
            Progress::NotYet(cause) if began.elapsed() > limit => {
                return Err(Error::failed(format!(
                    "gave up after {} s of waiting for {what}: {cause}",
                    limit.as_secs()
                )));
            }
            Progress::NotYet(_) => tokio::time::sleep(POLL).await,
        }
    }
}

/// The objects of one kind in one namespace.
#[derive(Clone)]
pub struct Resource {
    client: Client,
    request: Request,
    /// If there is one, nothing is written unless this run holds it.
    lock: Option<Arc<OnceLock<Lease>>>,
}

impl Resource {
    pub fn new(client: &Client, path: String) -> Self {
        Self { client: client.clone(), request: Request::new(path), lock: None }
    }

    pub fn under(self, lock: &Arc<OnceLock<Lease>>) -> Self {
        Self { lock: Some(lock.clone()), ..self }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Value>> {
        let request = self.request.get(name, &GetParams::default()).map_err(Error::input)?;
        send(self.client.request(request), "NotFound").await
    }

    /// An empty `selector` gives all.
    pub async fn list(&self, selector: &str) -> Result<Vec<Value>> {
        let request = self.request.list(&ListParams::default().labels(selector)).map_err(Error::input)?;
        Ok(items(&answer::<Value>(self.client.request(request)).await?["items"]).to_vec())
    }

    /// `None` if the name is taken.
    pub async fn create(&self, object: &Value) -> Result<Option<Value>> {
        let request = self.request.create(&PostParams::default(), object.to_string().into()).map_err(Error::input)?;
        self.check_lock().await?;
        send(self.client.request(request), "AlreadyExists").await
    }

    /// `None` if the object has changed since it was read.
    pub async fn replace(&self, object: &Value) -> Result<Option<Value>> {
        let request = self.request.replace(name(object), &PostParams::default(), object.to_string().into());
        self.check_lock().await?;
        send(self.client.request(request.map_err(Error::input)?), "Conflict").await
    }

    /// Reads, changes and writes an object, and gives it as it then is. `None` if there is none.
    pub async fn modify(&self, name: &str, change: impl Fn(&mut Value)) -> Result<Option<Value>> {
        for _ in 0..MOST_CONFLICTS {
            let Some(old) = self.get(name).await? else { return Ok(None) };
            let mut new = old.clone();
            change(&mut new);
            if new == old {
                return Ok(Some(old));
            }
            match self.replace(&new).await {
                Ok(None) => {}
                Err(_) if self.get(name).await?.is_none() => return Ok(None),
                written => return written,
            }
        }
        Err(Error::failed(format!("something else keeps changing {name}")))
    }

    /// Deletes this very object, and not a later one of its name.
    pub async fn delete(&self, object: &Value, grace_period_seconds: Option<u32>) -> Result<()> {
        let uid = Some(text(&object["metadata"]["uid"]).to_owned());
        let preconditions = Some(Preconditions { uid, resource_version: None });
        let parameters = DeleteParams { grace_period_seconds, preconditions, ..DeleteParams::default() };
        let request = self.request.delete(name(object), &parameters).map_err(Error::input)?;
        self.check_lock().await?;
        match send::<Value>(self.client.request(request), "NotFound").await {
            Err(error) if self.has(object).await? => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether this very object still exists.
    pub async fn has(&self, object: &Value) -> Result<bool> {
        Ok(self.get(name(object)).await?.is_some_and(|now| now["metadata"]["uid"] == object["metadata"]["uid"]))
    }

    async fn check_lock(&self) -> Result<()> {
        match self.lock.as_deref().map(OnceLock::get) {
            None => Ok(()),
            Some(Some(lease)) => lease.confirm().await,
            Some(None) => Err(Error::failed("this run has not taken the lock")),
        }
    }
}
