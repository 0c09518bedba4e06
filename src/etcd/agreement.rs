//! Hashes a member's keys so that the result can be compared with the other members'.

use super::api::{ApiError, Client, KvHash};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    Different,
    /// The hashes cover different ranges of revisions, and say nothing about each other.
    Unknown,
}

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

pub fn likeness(one: KvHash, other: KvHash) -> Likeness {
    if one.compact_revision != other.compact_revision {
        Likeness::Unknown
    } else if one.hash == other.hash {
        Likeness::Same
    } else {
        Likeness::Different
    }
}

pub fn differ(one: KvHash, other: KvHash) -> bool {
    likeness(one, other) == Likeness::Different
}
