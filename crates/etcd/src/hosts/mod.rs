//! Logs in to the cluster's hosts, and makes the etcd clients that use those logins. Observing and executing share
//! them.

mod pods;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use futures::future::join_all;
use tokio::sync::Mutex;

pub use variables::Variables;

use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_fleet::{ConnectionManager, Login, LoginError, RootLogin};
use quorate_kube::{Pod, StatefulSet};
use quorate_planner::certificate::Certificate;
use quorate_planner::endpoints::{Endpoints, TlsFiles};
use quorate_planner::service::{Overrides, RunState, Service, Templates};

use crate::api::{Access, Client, KnownEndpoints, SelfSigned};
use crate::tls::Identity;

/// Which hosts and which service make up the cluster.
pub struct ClusterSelector {
    group: Option<String>,
    /// These take the place of the group.
    hosts: Option<Vec<String>>,
    overrides: Overrides,
}

impl ClusterSelector {
    pub fn new(group: Option<String>, unit: Option<String>) -> Result<Self> {
        Ok(Self {
            group,
            hosts: None,
            overrides: Overrides { unit, templates: Templates::load(Path::new("."))?, ..Overrides::default() },
        })
    }

    pub fn of_hosts(self, hosts: Vec<String>) -> Self {
        Self { hosts: Some(hosts), ..self }
    }
}

/// The connections to all hosts of the cluster.
pub struct ClusterHosts {
    pub all: Vec<Arc<HostConnection>>,
    /// Whether the inventory lists the cluster's hosts. If not, hosts without etcd are ignored.
    pub listed: bool,
    /// The StatefulSet whose pods the hosts are.
    pub statefulset: Option<Arc<StatefulSet>>,
    by_name: BTreeMap<String, Arc<HostConnection>>,
    fleet: ConnectionManager,
}

/// One host's inventory variables and its login, or the reason why the login failed.
pub struct HostConnection {
    pub name: String,
    pub variables: Variables,
    pub login: Result<Login, LoginError>,
    /// The StatefulSet's pod that this host is. Its shell is that of a helper pod.
    pub pod: Option<Arc<Pod>>,
    /// Takes the place of `login`. A run reboots a host at most once.
    login_after_reboot: OnceLock<Login>,
    /// Certificates and keys, kept in memory only.
    files: Mutex<BTreeMap<String, Vec<u8>>>,
    /// Shared by all hosts.
    endpoints: Arc<KnownEndpoints>,
}

impl ClusterHosts {
    /// Logs in to all hosts at once, so that any number of dead ones costs one time-out. `other_login` is tried on a host
    /// that rejects the inventory's own login.
    pub async fn open(
        fleet: &ConnectionManager,
        selector: &ClusterSelector,
        other_login: impl Fn(&str) -> Option<RootLogin>,
    ) -> Result<Self> {
        let (names, listed) = cluster_hosts(fleet, selector)?;
        let (mut logins, endpoints) = (Vec::new(), Arc::<KnownEndpoints>::default());
        let read =
            |name: &String| Variables::read(fleet, name, &selector.overrides).map_err(|error| error.within(name));
        let mut variables = names.iter().map(read).collect::<Result<Vec<_>>>()?;
        variables::separate_state_dirs(&mut variables);
        for (name, variables) in names.into_iter().zip(variables) {
            let (fleet, other_login, endpoints) = (fleet.clone(), other_login(&name), Arc::clone(&endpoints));
            logins.push(tokio::spawn(async move {
                let login = match (fleet.login_as_root(&name).await, other_login) {
                    (Err(LoginError::Rejected(_)), Some(way)) => fleet.login(way).await,
                    (login, _) => login,
                };
                Arc::new(HostConnection::new(name, variables, login, endpoints))
            }));
        }
        let all = join_all(logins).await.into_iter().collect::<Result<Vec<_>, _>>().map_err(Error::failed)?;
        Ok(Self::of(all, listed, fleet))
    }

    fn of(all: Vec<Arc<HostConnection>>, listed: bool, fleet: &ConnectionManager) -> Self {
        let by_name = all.iter().map(|remote| (remote.name.clone(), Arc::clone(remote))).collect();
        Self { all, listed, statefulset: None, by_name, fleet: fleet.clone() }
    }

    /// Removes the helper pods of a StatefulSet, and releases its lock. Logins need no closing.
    pub async fn close(&self) -> Result<()> {
        let Some(statefulset) = &self.statefulset else { return Ok(()) };
        statefulset.close().await
    }

    /// The hosts that could not be reached when these were opened, and now answer.
    pub async fn came_back(&self) -> Vec<String> {
        let is_unreachable = |login: &Result<Login, LoginError>| matches!(login, Err(LoginError::Unreachable(_)));
        let tries = self.all.iter().filter(|remote| is_unreachable(&remote.login)).map(|remote| async move {
            (!is_unreachable(&self.fleet.login_as_root(&remote.name).await)).then(|| remote.name.clone())
        });
        join_all(tries).await.into_iter().flatten().collect()
    }

    /// Logs in afresh, and keeps that login unless the host has yet to leave the boot with the ID `old_boot`.
    pub async fn log_in_after_reboot(&self, remote: &HostConnection, old_boot: &str) -> Result<()> {
        let login = self.fleet.login_afresh(&remote.name).await;
        let login = login.map_err(|(LoginError::Unreachable(error) | LoginError::Rejected(error))| error)?;
        if login.shell.run("cat /proc/sys/kernel/random/boot_id").await?.text()?.trim() == old_boot {
            return Err(Error::failed("it has not gone down"));
        }
        remote.login_after_reboot.get_or_init(|| login);
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&HostConnection> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    pub fn reachable(&self) -> impl Iterator<Item = &HostConnection> {
        self.all.iter().map(Arc::as_ref).filter(|remote| remote.login.is_ok())
    }
}

fn cluster_hosts(fleet: &ConnectionManager, selector: &ClusterSelector) -> Result<(Vec<String>, bool)> {
    if let Some(hosts) = &selector.hosts {
        return Ok((hosts.clone(), true));
    }
    let inventory = &fleet.project().inventory;
    let (hosts, listed) = match (&selector.group, inventory.group("etcd")) {
        (Some(pattern), _) => (inventory.matching(pattern)?, true),
        (None, Some(hosts)) if !hosts.is_empty() => (hosts, true),
        (None, _) => (inventory.matching("all")?, false),
    };
    match (&selector.group, hosts.is_empty()) {
        (Some(pattern), true) => Err(Error::input(format!("--group {pattern} matches no host in the inventory"))),
        (None, true) => {
            Err(Error::input("the inventory has no hosts")
                .hint("name an inventory with -i, or one member with --discover"))
        }
        (_, false) => Ok((hosts.iter().map(|host| host.to_string()).collect(), listed)),
    }
}

impl HostConnection {
    fn new(
        name: String,
        variables: Variables,
        login: Result<Login, LoginError>,
        endpoints: Arc<KnownEndpoints>,
    ) -> Self {
        let (login_after_reboot, files) = Default::default();
        Self { name, variables, login, pod: None, login_after_reboot, files, endpoints }
    }

    pub fn login(&self) -> Result<&Login> {
        let login = self.login_after_reboot.get().map_or(self.login.as_ref(), Ok);
        login.map_err(|(LoginError::Unreachable(error) | LoginError::Rejected(error))| error.clone())
    }

    /// Runs `script` as root, and gives what it printed.
    pub async fn run(&self, script: &str) -> Result<String> {
        self.login()?.shell.run(script).await?.text()
    }

    /// Asks the supervisor whether etcd runs.
    pub async fn state(&self, service: &Service) -> Result<RunState> {
        match &self.pod {
            Some(pod) => pod.state().await,
            None => Ok(RunState::parse(&self.run(&service.state_script()).await?)),
        }
    }

    /// etcd's latest log lines.
    pub async fn log(&self, service: &Service, lines: usize) -> Result<String> {
        match &self.pod {
            Some(pod) => Ok(pod.log(lines).await),
            None => self.run(&service.log_script(lines)).await,
        }
    }

    /// The file's bytes, or `None` if it does not exist.
    pub async fn file(&self, path: Option<&str>) -> Result<Option<Vec<u8>>> {
        const ABSENT: i32 = 66;
        let Some(path) = path else { return Ok(None) };
        let mut files = self.files.lock().await;
        if let Some(pod) = self.pod.as_ref().filter(|_| !files.contains_key(path)) {
            let description = pod.describe().await?;
            if !description.is_on_claim(path) {
                files.extend(description.file(path)?.map(|bytes| (path.to_owned(), bytes)));
                return Ok(files.get(path).cloned());
            }
            if !description.has_volumes() {
                return Ok(None);
            }
        }
        if !files.contains_key(path) {
            let script = Script::new()
                .set("path", path)
                .code(&format!(r#"[ -e "$path" ] || exit {ABSENT}; cat -- "$path""#))
                .finish();
            let output = self.login()?.shell.run(&script).await?;
            match output.status {
                ABSENT => return Ok(None),
                0 => files.insert(path.to_owned(), output.stdout),
                _ => return Err(Error::failed(String::from_utf8_lossy(&output.stderr).trim())),
            };
        }
        Ok(files.get(path).cloned())
    }

    /// Makes [`Self::file`] read the host again.
    pub async fn forget_files(&self) {
        self.files.lock().await.clear();
    }

    pub async fn client(&self, endpoints: &Endpoints) -> Result<Client> {
        let files = Some(self.client_files(endpoints).await?).filter(|_| endpoints.is_client_tls());
        let access = self.access(endpoints, files.as_ref(), &endpoints.client_self_signed).await?;
        let client =
            Client::new(self.login()?.connection.clone(), endpoints.client_url.clone(), endpoints.version, access);
        Ok(client.with_http_url(endpoints.http_url.as_ref().unwrap_or(&endpoints.client_url).clone()))
    }

    /// The credentials for a peer port, which are those that the member itself presents to its peers.
    pub async fn peer_access(&self, endpoints: &Endpoints) -> Result<Access> {
        let files = endpoints.peer_client_files.as_ref().unwrap_or(&endpoints.peer_files);
        self.access(endpoints, Some(files).filter(|_| endpoints.peer_url.is_tls()), &endpoints.peer_self_signed).await
    }

    /// The first certificate and key that are valid for client authentication, which a server's certificate often is
    /// not.
    pub async fn client_files(&self, endpoints: &Endpoints) -> Result<TlsFiles> {
        if !endpoints.is_client_tls() {
            return Ok(TlsFiles::default());
        }
        let given = &self.variables.client;
        let given =
            TlsFiles { ca: given.ca_file.clone(), certificate: given.cert_file.clone(), key: given.key_file.clone() };
        let mut candidates = vec![&given, &endpoints.admin_files, &endpoints.client_files];
        candidates.extend(endpoints.peer_client_files.iter().chain([&endpoints.peer_files]));
        let ca = candidates.iter().find_map(|files| files.ca.clone()).or_else(|| endpoints.client_self_signed.clone());
        for files in candidates {
            let pem = self.file(files.certificate.as_deref()).await?;
            if pem.is_some_and(|pem| Certificate::parse(&pem).is_ok_and(|parsed| parsed.usable_as_client)) {
                return Ok(TlsFiles { ca, ..files.clone() });
            }
        }
        Ok(TlsFiles { ca, ..TlsFiles::default() })
    }

    /// `files` is `None` for a port without TLS.
    async fn access(
        &self,
        endpoints: &Endpoints,
        files: Option<&TlsFiles>,
        self_signed: &Option<String>,
    ) -> Result<Access> {
        let given = &self.variables.client;
        let mut access = Access {
            host: Some(self.name.clone()),
            others: Arc::downgrade(&self.endpoints),
            server_names: endpoints.names.iter().chain([&self.name]).cloned().collect(),
            user: given.user.clone(),
            chain_only: given.chain_only,
            ..Access::default()
        };
        let Some(files) = files else { return Ok(access) };
        // The host's own certificates are trusted as they are, since they came over SSH as root.
        let mut trusted: Option<Vec<u8>> = None;
        for path in [&files.ca, &endpoints.client_files.certificate, &endpoints.peer_files.certificate] {
            if let Some(pem) = self.file(path.as_deref()).await? {
                trusted.get_or_insert_default().extend(pem.into_iter().chain([b'\n']));
            }
        }
        access.tls = Some(Identity {
            ca: trusted,
            certificate: self.file(files.certificate.as_deref()).await?,
            key: self.file(files.key.as_deref()).await?,
        });
        if let Some(path) = self_signed {
            let (shell, pem) = (self.login()?.shell.clone(), self.file(Some(path)).await?);
            access.self_signed = Some(Arc::new(SelfSigned::new(shell, path.clone(), pem)));
        }
        Ok(access)
    }
}
