//! Sends a file from this machine, and makes sure that it is the one that the plan was made for.

use std::path::Path;

use quorate_base::error::{Error, Result};
use sha2::{Digest, Sha256};
use tokio::io::BufReader;
use tokio_util::io::InspectReader;

use super::context::StepContext;

/// Streams `path` to `script`. The file that the script receives must not be used unless this succeeds.
pub async fn verified(context: &StepContext<'_>, script: &str, path: &Path, sha256: &str) -> Result<()> {
    let unreadable = |cause| Error::failed(format!("cannot read {}: {cause}", path.display()));
    let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
    let (total, mut done, mut hasher) = (file.metadata().await.map_err(unreadable)?.len(), 0, Sha256::new());
    let watched = InspectReader::new(BufReader::with_capacity(1 << 20, file), |chunk: &[u8]| {
        hasher.update(chunk);
        done += chunk.len() as u64;
        context.transferred(done, total);
    });
    context.upload(script, watched).await?;
    if hex::encode(hasher.finalize()) != sha256 {
        return Err(Error::failed(format!("{} has changed since it was checked", path.display()))
            .hint("check that it is the right file"));
    }
    Ok(())
}
