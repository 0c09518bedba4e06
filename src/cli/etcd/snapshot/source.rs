//! Finds the snapshot that the operator means, brings it to this machine, and verifies it.

use std::path::Path;

use itertools::Itertools;
use quorate_base::error::{Error, Kind, Result};
use quorate_etcd::hosts::ClusterHosts;
use quorate_etcd::observe::observe;
use quorate_etcd::snapshot_file;
use quorate_etcd::snapshot_store::{self, Bucket, Store};
use quorate_fleet::{ConnectionManager, LoginError};
use quorate_planner::observation::{GatherOptions, StoredFile};
use quorate_planner::plan::Snapshot;
use tempfile::TempDir;

use crate::cli::etcd::flags::{Cluster, close, whole_fleet};
use crate::cli::options::Options;
use crate::report::{self, etcd::Wait};

/// A snapshot from elsewhere is copied to a temporary directory, which lasts as long as this does.
pub struct Source<'a> {
    options: &'a Options,
    lost_hosts: Vec<String>,
    fleet: Option<ConnectionManager>,
    copy: Option<TempDir>,
}

impl<'a> Source<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, lost_hosts: Vec::new(), fleet: None, copy: None }
    }

    pub fn with_lost_hosts(self, hosts: &[String]) -> Self {
        Self { lost_hosts: hosts.to_vec(), ..self }
    }

    /// The inventory is read only when it is needed, and only once, since that may prompt.
    pub fn fleet(&mut self) -> Result<ConnectionManager> {
        let fleet = match self.fleet.take() {
            Some(fleet) => fleet,
            None => whole_fleet(self.options)?.with_lost_hosts(&self.lost_hosts),
        };
        Ok(self.fleet.insert(fleet).clone())
    }

    fn scratch(&mut self) -> Result<&Path> {
        Ok(self.copy.insert(snapshot_file::scratch()?).path())
    }

    pub async fn named(&mut self, source: &Path) -> Result<Snapshot> {
        let _wait = Wait::begin("reading the snapshot");
        let url = snapshot_store::as_url(source);
        if source.is_dir() || url.is_some_and(|url| url.ends_with('/')) {
            return Err(Error::input(format!("{} is a folder", source.display())).hint(
                "`quorate snapshot list` shows what it holds, and `snapshot restore --latest` takes the newest",
            ));
        }
        match (url, snapshot_file::on_host(source)) {
            (Some(url), _) => Bucket::open(url)?.fetch(url, self.scratch()?).await,
            (None, Some((host, path))) => self.on_host(host, path).await,
            (None, None) if source == Path::new("-") => {
                let file = self.scratch()?.join("snapshot.db");
                let copied =
                    std::fs::File::create(&file).and_then(|mut copy| std::io::copy(&mut std::io::stdin(), &mut copy));
                copied.map_err(|cause| Error::failed(format!("cannot copy standard input: {cause}")))?;
                snapshot_file::verify_copy(&file, "standard input")
            }
            (None, None) => snapshot_file::verify(source),
        }
    }

    /// As [`Self::named`], where `HOST:PATH` may also name a host that no inventory has, such as a pod.
    pub async fn named_in(&mut self, source: &Path, cluster: &Cluster) -> Result<Snapshot> {
        let is_elsewhere = snapshot_store::as_url(source).is_none() && !cluster.uses_inventory();
        let Some((host, path)) = snapshot_file::on_host(source).filter(|_| is_elsewhere) else {
            return self.named(source).await;
        };
        let remotes = cluster.open(&self.fleet()?).await?;
        let unknown = || Error::input(format!("{host}:{path} is not a local file, and {host} is not in the cluster"));
        let shell = &remotes.get(host).ok_or_else(unknown)?.login()?.shell;
        let fetched =
            Wait::during("reading the snapshot", snapshot_file::fetch(shell, host, path, self.scratch()?)).await;
        close(&remotes).await;
        fetched
    }

    async fn on_host(&mut self, host: &str, path: &str) -> Result<Snapshot> {
        let fleet = self.fleet()?;
        if !fleet.project().inventory.contains(host) {
            return Err(Error::input(format!("{host}:{path} is not a local file, and {host} is not in the inventory")));
        }
        let login = fleet.login_as_root(host).await.map_err(|failure| match failure {
            LoginError::Unreachable(error) => Error { kind: Kind::Refused, ..error }.within(host),
            LoginError::Rejected(error) => Error { kind: Kind::Input, ..error }.within(host),
        })?;
        snapshot_file::fetch(&login.shell, host, path, self.scratch()?).await
    }

    pub async fn latest_in(&mut self, place: &Path) -> Result<Snapshot> {
        let (store, _wait) = (Store::open(place)?, Wait::begin("reading the newest snapshot"));
        for file in store.list().await?.iter().rev() {
            if let Some(snapshot) = if_sound(store.verify(&file.path, self.scratch()?).await, file)? {
                return Ok(snapshot);
            }
        }
        Err(Error::refused(format!("{} holds no sound snapshot", place.display())))
    }

    /// The backup that a restore takes of the data which it replaces is left out. Otherwise a second run of this very
    /// command would bring that data back.
    pub async fn latest_on_hosts(&mut self, cluster: &Cluster) -> Result<Snapshot> {
        let remotes = cluster.open(&self.fleet()?).await?;
        let found = Wait::during("reading the newest snapshot", self.latest_on(&remotes)).await;
        close(&remotes).await;
        found
    }

    async fn latest_on(&mut self, remotes: &ClusterHosts) -> Result<Snapshot> {
        let observation = observe(remotes, &GatherOptions { wants_volumes: true, ..GatherOptions::default() }).await;
        for (name, gap) in observation.hosts.iter().filter_map(|host| Some((&host.name, host.gap()?))) {
            report::warning(format_args!("{name} could not be read, and may hold a newer snapshot: {}", gap.message));
        }
        let files =
            observation.inspected().flat_map(|(host, facts)| facts.system.backups.iter().map(move |file| (host, file)));
        for (host, file) in
            files.filter(|(_, file)| !file.is_from_before_a_restore()).sorted_by_key(|(_, file)| file.time).rev()
        {
            let Some(remote) = remotes.get(&host.name) else { continue };
            let fetched = snapshot_file::fetch(&remote.login()?.shell, &host.name, &file.path, self.scratch()?).await;
            if let Some(snapshot) = if_sound(fetched, file)? {
                return Ok(snapshot);
            }
        }
        Err(Error::refused("no host that could be read holds a sound snapshot")
            .hint("see `quorate snapshot list`, or name a folder or a bucket after --latest"))
    }
}

/// Only a file that was read and found damaged is passed over. One that could not be fetched may be sound, and going
/// on to an older one would lose writes without need.
fn if_sound(read: Result<Snapshot>, file: &StoredFile) -> Result<Option<Snapshot>> {
    match read {
        Ok(snapshot) => Ok(Some(Snapshot { time: Some(file.time), ..snapshot })),
        Err(error) if error.kind == Kind::Input => {
            report::warning(format_args!("passing over a snapshot: {}", error.message));
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
