//! Hashes a member's keys so that the result can be compared with its fellows'.

use super::api::{ApiError, Client, KvHash};

/// The hash at `revision`, which a fellow has reached. `None` if compaction has passed it.
pub async fn hash_at(client: &Client, revision: i64) -> Result<Option<KvHash>, ApiError> {
    // After this read the member has applied all that its fellow had.
    client.read_with_quorum().await?;
    match client.hash_kv(revision).await {
        Ok(hash) => Ok(Some(hash)),
        Err(ApiError::Compacted) => Ok(None),
        // So it counts revisions differently, which is as telling as another hash.
        Err(ApiError::FutureRevision) => client.hash_kv(0).await.map(Some),
        Err(cause) => Err(cause),
    }
}

/// Hashes that cover different spans of history say nothing about each other.
pub fn differ(one: KvHash, other: KvHash) -> bool {
    one.compact_revision == other.compact_revision && one.hash != other.hash
}
