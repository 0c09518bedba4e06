//! Turns a host's variables into a login. A [`ConnectionManager`] works out each host's [`ConnectionParams`] and the
//! user to become, and keeps one connection for all who ask for it.
//!
//! A setting is taken from a variable, else a playbook keyword, else a flag, else `ansible.cfg`, as in Ansible.
//!
//! This crate is internal to quorate, and has no stable API.

mod defaults;
mod escalation;
mod keywords;
mod password;
mod route;
mod variables;

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use parking_lot::{Mutex, MutexGuard};

pub use defaults::Flags;
pub use keywords::Keywords;
pub use route::ConnectionParams;
pub use variables::Lookup;

use defaults::Defaults;
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Project, Value};
pub use quorate_remote::LoginError;
use quorate_remote::{Become, Connection, Connector, Shell};
use quorate_template::Templar;
use route::Endpoint;
use tokio::sync::Semaphore;
use variables::{InventoryScopes, Variables};

/// A connection with a shell that is ready for scripts.
#[derive(Clone)]
pub struct Login {
    pub connection: Connection,
    pub shell: Shell,
    /// Whom `shell` runs as.
    pub identity: Become,
}

/// How to log in to a host and become root there.
pub struct RootLogin {
    route: ConnectionParams,
    identity: Become,
}

type Attempt = Shared<BoxFuture<'static, Result<Connection, LoginError>>>;

/// Holds the project, and the logins to its hosts. Clones share both.
#[derive(Clone)]
pub struct ConnectionManager(Arc<Inner>);

struct Inner {
    project: Arc<Project>,
    templar: Templar,
    scopes: Arc<InventoryScopes>,
    defaults: Defaults,
    connector: Connector,
    /// One permit for each login that `-f` allows at once.
    logins: Arc<Semaphore>,
    attempts: Mutex<HashMap<Endpoint, Attempt>>,
}

impl ConnectionManager {
    /// Asks for passwords if `-k` or `-K` is given. No host is touched.
    pub fn new(project: Project, flags: Flags, ask: Arc<dyn Ask>) -> Result<Self> {
        let defaults = Defaults::new(flags, &project.config, ask.as_ref())?;
        let project = Arc::new(project);
        Ok(Self(Arc::new(Inner {
            templar: Templar::new(&project.config, &project.vault)?,
            scopes: Arc::new(InventoryScopes::new(project.clone())),
            project,
            logins: Arc::new(Semaphore::new(defaults.forks.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS))),
            defaults,
            connector: Connector::new(ask),
            attempts: Mutex::default(),
        })))
    }

    /// The same settings and logins, with more hosts in the inventory.
    pub fn with_hosts(&self, hosts: &[String]) -> Result<Self> {
        let mut project = self.project().clone();
        hosts.iter().try_for_each(|host| project.inventory.add_host(host, &Default::default()))?;
        let project = Arc::new(project);
        let scopes = Arc::new(InventoryScopes::new(project.clone()));
        Ok(Self(Arc::new(Inner { project, scopes, ..self.copy() })))
    }

    /// The same, but these hosts are given less time to accept a connection, since they are said to be gone.
    pub fn with_lost_hosts(&self, hosts: &[String]) -> Self {
        let defaults = Defaults { lost_hosts: hosts.iter().cloned().collect(), ..self.0.defaults.clone() };
        Self(Arc::new(Inner { defaults, ..self.copy() }))
    }

    fn copy(&self) -> Inner {
        Inner {
            project: self.0.project.clone(),
            templar: self.0.templar.clone(),
            scopes: self.0.scopes.clone(),
            defaults: self.0.defaults.clone(),
            connector: self.0.connector.clone(),
            logins: self.0.logins.clone(),
            attempts: Mutex::new(self.attempts().clone()),
        }
    }

    pub fn project(&self) -> &Project {
        &self.0.project
    }

    pub fn templar(&self) -> &Templar {
        &self.0.templar
    }

    /// How many hosts to work on at once, if the operator has set a limit.
    pub fn forks(&self) -> Option<usize> {
        self.0.defaults.forks
    }

    /// The user from `-u` or `ansible.cfg`.
    pub fn default_user(&self) -> Option<&str> {
        self.0.defaults.user.as_deref()
    }

    /// The connection type from `-c` or `ansible.cfg`.
    pub fn default_connection(&self) -> Option<&str> {
        self.0.defaults.connection.as_deref()
    }

    /// An inventory variable, templated. Extra variables win.
    pub fn variable(&self, host: &str, name: &str) -> Result<Option<Value>> {
        self.0.templar.variable(name, &self.0.scopes.scope_of(host)?)
    }

    /// Works out how to reach a host, without touching it.
    pub fn route(&self, host: &str, keywords: &Keywords, lookup: Lookup<'_>) -> Result<ConnectionParams> {
        ConnectionParams::new(host, &Variables::new(lookup, &self.0.project.vault), keywords, &self.0.defaults)
    }

    /// Works out whom to run as.
    pub fn identity(&self, keywords: &Keywords, lookup: Lookup<'_>) -> Result<Become> {
        escalation::for_task(&Variables::new(lookup, &self.0.project.vault), keywords, &self.0.defaults)
    }

    /// Callers share one login for a route, and a new one once that is lost. A failure stands until
    /// [`Self::disconnect`], so a dead host costs one time-out however often it is asked for.
    pub async fn connect(&self, route: &ConnectionParams) -> Result<Connection, LoginError> {
        Ok(self.attempt(route).await?.named(route.host.clone()))
    }

    /// The next [`Self::connect`] logs in again. The old connection closes when its last user drops it.
    pub fn disconnect(&self, route: &ConnectionParams) {
        self.attempts().remove(&route.endpoint);
    }

    /// Uses sudo unless the login is root or `ansible_become` is false. A host that failed before is tried again.
    pub async fn login_as_root(&self, host: &str) -> Result<Login, LoginError> {
        self.login(self.own_way_to_root(host)?).await
    }

    /// As [`Self::login_as_root`], over a new connection. One to a host that has rebooted may still seem to be open.
    pub async fn login_afresh(&self, host: &str) -> Result<Login, LoginError> {
        let way = self.own_way_to_root(host)?;
        self.disconnect(&way.route);
        self.login(way).await
    }

    fn own_way_to_root(&self, host: &str) -> Result<RootLogin, LoginError> {
        let way = self.0.scopes.scope_of(host).and_then(|scope| {
            self.way_to_root(host, &Keywords::default(), &|name: &str| self.0.templar.variable(name, &scope))
        });
        way.map_err(LoginError::Rejected)
    }

    pub async fn login(&self, RootLogin { route, identity }: RootLogin) -> Result<Login, LoginError> {
        let login = async {
            let connection = self.connect(&route).await?;
            let shell = connection.try_shell(&identity).await?;
            Ok(Login { connection, shell, identity })
        };
        login.await.inspect_err(|_| self.disconnect(&route))
    }

    pub fn way_to_root(&self, host: &str, keywords: &Keywords, lookup: Lookup<'_>) -> Result<RootLogin> {
        let identity = escalation::to_root(&Variables::new(lookup, &self.0.project.vault), &self.0.defaults)?;
        Ok(RootLogin { route: self.route(host, keywords, lookup)?, identity })
    }

    fn attempt(&self, route: &ConnectionParams) -> Attempt {
        let mut attempts = self.attempts();
        let is_lost = |attempt: &Attempt| matches!(attempt.peek(), Some(Ok(connection)) if connection.is_lost());
        if let Some(attempt) = attempts.get(&route.endpoint).filter(|attempt| !is_lost(attempt)) {
            return attempt.clone();
        }
        // Each login is a task, so that key exchanges use all cores and a login outlives a caller that gives up.
        let (login, logins) = (route.clone().log_in(self.0.connector.clone()), self.0.logins.clone());
        let task = tokio::spawn(async move {
            let _permit = logins.acquire().await;
            login.await
        });
        let attempt = task.unwrap_or_else(|cause| Err(LoginError::Rejected(Error::failed(cause)))).boxed().shared();
        attempts.insert(route.endpoint.clone(), attempt.clone());
        attempt
    }

    fn attempts(&self) -> MutexGuard<'_, HashMap<Endpoint, Attempt>> {
        self.0.attempts.lock()
    }
}
