//! Finds what quorate has left on a host: data that was moved aside, backups, and earlier versions of files.

use itertools::Itertools;
use quorate_base::error::Result;
use quorate_base::script::Script;
use quorate_planner::observation::{HostFacts, Leftover};

use super::system::stored_file;
use crate::hosts::HostConnection;

/// The certificates must have been read first.
pub async fn read(remote: &HostConnection, facts: &HostFacts) -> Result<Vec<Leftover>> {
    let (service, upkeep) = (&facts.service, &facts.upkeep);
    let certificates = upkeep.certificates.iter().map(|file| (&file.path, &file.key));
    let pairs = certificates.chain(upkeep.ca_files.iter().map(|file| (&file.path, &file.key)));
    let tls = pairs.flat_map(|(path, key)| [Some(path.clone()), key.clone()]).flatten();
    let stopped_manifest = service.static_pod().map(|pod| pod.stopped_manifest());
    let files = service.files().chain(tls).chain(stopped_manifest).chain([facts.system.hosts_path.clone()]);
    let programs = if service.image().is_none() { service.binary.as_str() } else { "" };
    let values = [
        ("data", &*service.data_dir()),
        ("wal", &service.wal_dir()),
        ("state", &remote.variables.state_dir),
        ("binary", programs),
        ("files", &files.unique().join("\n")),
    ];
    let found = remote.run(&Script::new().set_all(&values).code(include_str!("leftovers.sh")).finish()).await?;
    let leftover = |line: &str| {
        let (kind, file) = line.split_once(' ')?;
        let kind = serde_json::from_value(kind.into()).ok()?;
        Some(Leftover { kind, file: stored_file(file)? })
    };
    let leftovers = found.split('\0').filter_map(leftover).unique_by(|leftover| leftover.file.path.clone());
    Ok(leftovers.sorted_by_key(|leftover| (leftover.kind, leftover.file.path.clone())).collect())
}
