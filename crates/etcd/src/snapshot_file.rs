//! Verifies a saved snapshot and the export of v2 keys beside it, on the operator's machine or fetched from a host.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_inventory::text;
use quorate_planner::plan::{SavedV2, Snapshot};
use quorate_planner::v2_export::V2Export;
use quorate_remote::Shell;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::disk::snapshot;

pub(crate) const V2_ENDING: &str = ".v2.json";

pub fn v2_path(snapshot: &Path) -> PathBuf {
    let mut name = snapshot.as_os_str().to_owned();
    name.push(V2_ENDING);
    name.into()
}

pub fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A temporary directory that only this user can enter, since a snapshot holds the cluster's secrets.
pub fn scratch() -> Result<TempDir> {
    let made = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
    made.map_err(|cause| Error::failed(cause).within("cannot make a temporary directory"))
}

/// Splits `HOST:PATH`, unless a local file has that name. The path must be absolute.
pub fn on_host(source: &Path) -> Option<(&str, &str)> {
    let text = source.to_str().filter(|_| source.symlink_metadata().is_err())?;
    let (host, path) = text.split_at(text.find(":/")?);
    (!host.is_empty() && !host.contains('/')).then(|| (host, &path[1..]))
}

/// Reads both files in full, so that a bad one is found before any host is touched.
pub fn verify(file: &Path) -> Result<Snapshot> {
    verify_as(file, file.display().to_string())
}

/// Copies a snapshot or a member's database from a host into `scratch`, and verifies it there.
pub async fn fetch(shell: &Shell, host: &str, path: &str, scratch: &Path) -> Result<Snapshot> {
    let script = |path: &str, call: &str| {
        Script::new().set("path", path).code(include_str!("snapshot_file.sh")).code(call).finish()
    };
    let copy = async |path: &str, to: &Path| {
        let unwritable = |cause| Error::failed(format!("cannot write {}: {cause}", to.display()));
        shell.download(&script(path, "send"), tokio::fs::File::create(to).await.map_err(unwritable)?).await
    };
    let file = scratch.join("snapshot.db");
    let located = shell.run(&script(path, "locate")).await.map_err(|error| error.within(host))?;
    let found = located.text().map_err(|error| Error::input(error.message).within(host))?;
    let fetched = async {
        let mut found = found.lines();
        let database = found.next().unwrap_or(path).to_owned();
        copy(&database, &file).await?;
        if let Some(export) = found.next() {
            copy(export, &v2_path(&file)).await?;
        }
        Ok::<_, Error>(database)
    };
    let name = format!("{host}:{}", fetched.await.map_err(|error| Error::refused(error.message).within(host))?);
    Ok(Snapshot { host: Some(host.to_owned()), ..verify_copy(&file, &name)? })
}

/// As [`verify`], for a temporary copy. Errors name the original, since the copy is gone by the time that they are read.
pub fn verify_copy(file: &Path, name: &str) -> Result<Snapshot> {
    let renamed = |error: Error| Error { message: error.message.replace(&file.display().to_string(), name), ..error };
    verify_as(file, name.to_owned()).map_err(renamed)
}

fn verify_as(file: &Path, name: String) -> Result<Snapshot> {
    let contents = snapshot::verify(file)?;
    let beside = v2_path(file);
    let v2 = beside.exists().then(|| read_v2(&beside, format!("{name}{V2_ENDING}"))).transpose()?;
    let own = v2.as_ref().and_then(|v2| v2.export.snapshot.as_ref());
    // The checksum that a snapshot ends with is that of its database, so a copy without it still matches.
    if own.is_some_and(|own| own != contents.checksum.as_ref().unwrap_or(&contents.sha256)) {
        return Err(Error::input(format!("{name}{V2_ENDING} was saved with a different snapshot than {name}"))
            .hint("move it away; or, to restore the two together, delete its field \"snapshot\""));
    }
    Ok(Snapshot { name, host: None, file: file.to_owned(), contents, v2, time: None })
}

fn read_v2(path: &Path, name: String) -> Result<SavedV2> {
    let text = text::read(path)?;
    let export: V2Export = serde_json::from_str(&text)
        .map_err(|cause| Error::input(format!("this is not an export of v2 keys: {cause}")).at(path, cause.line()))?;
    Ok(SavedV2 { name, sha256: hex::encode(Sha256::digest(&text)), export: Arc::new(export) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_named_only_before_an_absolute_path() {
        assert_eq!(on_host(Path::new("node1:/var/a:/b")), Some(("node1", "/var/a:/b")));
        assert_eq!(on_host(Path::new("fd00::1:/db")), Some(("fd00::1", "/db")));
        for local in ["backup-12:00.db", "./node1:/db", ":/db", "/a:/b"] {
            assert_eq!(on_host(Path::new(local)), None, "{local}");
        }
    }
}
