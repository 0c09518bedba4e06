//! Saves a snapshot and the v2 keys to the operator's machine, or through it to S3.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use quorate_base::error::{Error, Result};
use quorate_base::words::{bytes, count};
use quorate_planner::plan::Destination;
use quorate_planner::v2_export::V2Export;
use tempfile::NamedTempFile;
use tokio::fs::File;
use tokio::io::BufWriter;

use super::backup::{export_v2, json};
use super::context::{StepContext, stamp};
use crate::snapshot_file::{self, v2_path};
use crate::snapshot_store::{Bucket, Store, new_name};

/// etcd sends 32 KiB at a time, and each write to a file is handed to another thread.
const WRITE_BYTES: usize = 1 << 20;
const SYNC_PAUSE: Duration = Duration::from_millis(50);

pub async fn save(context: &StepContext<'_>, destination: &Destination) -> Result<String> {
    let (saved, name, store, keep) = match destination {
        Destination::File(file) => return to_file(context, file, &v2_path(file).display().to_string()).await,
        Destination::Stdout(file) => return to_file(context, file, "a file that standard output CANNOT carry").await,
        Destination::Folder { path, keep } => {
            let file = path.join(new_name(&stamp()));
            let saved = to_file(context, &file, "the file beside it").await?;
            (saved, file.display().to_string(), Store::Folder(path.clone()), keep)
        }
        Destination::Bucket { url, keep } => {
            let (bucket, scratch) = (Bucket::open(url)?, snapshot_file::scratch()?);
            let file = scratch.path().join("snapshot.db");
            let saved = to_file(context, &file, "the object beside it").await?;
            let name = if url.ends_with('/') { format!("{url}{}", new_name(&stamp())) } else { url.clone() };
            bucket.put(&file, &name, |done, total| context.transferred(done, total)).await?;
            (saved, name, Store::Bucket(bucket), keep)
        }
    };
    let deleted = match keep {
        Some(keep) => {
            store.rotate(*keep, &name).await.map_err(|error| error.within(format!("{name} was saved, but")))?
        }
        None => 0,
    };
    let rotation = if deleted == 0 { String::new() } else { format!("; deleted {}", count(deleted, "older snapshot")) };
    Ok(format!("{name}: {saved}{rotation}"))
}

/// `v2_place` says in the outcome where the v2 keys went.
async fn to_file(context: &StepContext<'_>, file: &Path, v2_place: &str) -> Result<String> {
    let unwritable = |cause: std::io::Error| Error::failed(format!("cannot write {}: {cause}", file.display()));
    let directory = snapshot_file::directory_of(file);
    let snapshot = unfinished(file).map_err(unwritable)?;
    let open = || snapshot.reopen().map(File::from_std).map_err(unwritable);
    let (output, syncing) = (BufWriter::with_capacity(WRITE_BYTES, open()?), open()?);
    let client = context.client().await?;
    let size = tokio::select! {
        size = client.snapshot(output, |done, total| context.transferred(done, total)) => size?,
        cause = keep_syncing(&syncing) => return Err(unwritable(cause)),
    };
    // This descriptor has not been synced yet, so it also reports any error that an earlier sync met.
    snapshot.as_file().sync_all().map_err(unwritable)?;
    let checksum = checksum_of(snapshot.as_file(), size).map_err(unwritable)?;
    let export = export_v2(context).await?.map(|export| V2Export { snapshot: Some(checksum), ..export });
    let v2_file = v2_path(file);
    match &export {
        Some(export) => {
            let mut keys = unfinished(&v2_file).map_err(unwritable)?;
            keys.write_all(&json(export)).and_then(|()| keys.as_file().sync_all()).map_err(unwritable)?;
            keys.persist(&v2_file).map_err(|failure| unwritable(failure.error))?;
        }
        // An older export must not be mistaken for this snapshot's.
        None if v2_file.exists() => {
            std::fs::rename(&v2_file, v2_file.with_extension("json.old")).map_err(unwritable)?
        }
        None => {}
    }
    snapshot.persist(file).map_err(|failure| unwritable(failure.error))?;
    std::fs::File::open(directory).and_then(|directory| directory.sync_all()).map_err(unwritable)?;
    Ok(match export {
        Some(export) => format!(
            "saved {}, checksum verified, and {}{} in {}",
            bytes(size),
            count(export.len(), "v2 node"),
            match &export.auth {
                auth if auth.is_unused() => "",
                auth if auth.is_complete() => " with the v2 users and roles",
                _ => " WITHOUT the v2 users and roles, which could not be read,",
            },
            v2_place
        ),
        None => format!("saved {}, checksum verified; the v2 API is off", bytes(size)),
    })
}

/// Has the disk work during the transfer, and not after it.
async fn keep_syncing(file: &File) -> std::io::Error {
    loop {
        tokio::time::sleep(SYNC_PAUSE).await;
        if let Err(cause) = file.sync_data().await {
            return cause;
        }
    }
}

/// A temporary file of mode 0600 beside `file`. Its name says what it is, in case a killed run leaves it behind.
fn unfinished(file: &Path) -> std::io::Result<NamedTempFile> {
    let mut prefix = file.file_name().unwrap_or_default().to_owned();
    prefix.push(".");
    tempfile::Builder::new().prefix(&prefix).suffix(".part").tempfile_in(snapshot_file::directory_of(file))
}

fn checksum_of(snapshot: &std::fs::File, size: u64) -> std::io::Result<String> {
    let mut checksum = [0; 32];
    let start = size.saturating_sub(checksum.len() as u64);
    snapshot.read_exact_at(&mut checksum, start).map(|()| hex::encode(checksum))
}
