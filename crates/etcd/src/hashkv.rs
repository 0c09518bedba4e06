//! Hashes a member's keys so that the result can be compared with the other members'.

use quorate_planner::api::KvHash;

use crate::api::{ApiError, Client};

/// The hash at `revision`, which another member has reached. `None` if that revision has been compacted.
pub async fn hash_at(client: &Client, revision: i64) -> Result<Option<KvHash>, ApiError> {
    // After this read the member has applied everything that the other one had.
    client.read_with_quorum().await?;
    match client.hash_kv(revision).await {
        Ok(hash) => Ok(Some(hash)),
        Err(ApiError::Compacted) => Ok(None),
        // The member is up to date and still lacks that revision, so it has diverged. Its newest hash will differ too.
        Err(ApiError::FutureRevision) => client.hash_kv(0).await.map(Some),
        Err(cause) => Err(cause),
    }
}
