//! Parses the JSON for a member that etcd writes in its log, in its stores and on its peer port.

use quorate_planner::member::{Member, MemberId, Url};
use serde::Deserialize;

/// A member's record. Any part may be absent: the v2 store keeps raft's attributes and the others under separate keys,
/// and a promotion carries only the ID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoredMember {
    pub id: u64,
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Option<Vec<Url>>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Option<Vec<Url>>,
    pub is_learner: bool,
    pub is_promote: bool,
}

impl From<StoredMember> for Member {
    fn from(stored: StoredMember) -> Self {
        Self {
            id: MemberId(stored.id),
            name: stored.name,
            peer_urls: stored.peer_urls.unwrap_or_default(),
            client_urls: stored.client_urls.unwrap_or_default(),
            is_learner: stored.is_learner,
        }
    }
}
