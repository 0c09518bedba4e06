//! etcd's maintenance API: status, alarms, hashes, compaction, defragmentation and snapshots.

use std::time::Duration;

use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, CompactionOptions, DowngradeOptions, GetOptions, StatusResponse,
};
use quorate_planner::api::{Alarm, AlarmKind, KvHash, Status};
use quorate_planner::member::{ClusterId, MemberId};
use quorate_planner::version::Version;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::http::Request;
use super::transport::within;
use super::{ApiError, Client, v2};

/// The shortest time-outs for work that grows with the database.
pub(super) const SCAN_TIMEOUT: Duration = Duration::from_secs(60);
const REWRITE_TIMEOUT: Duration = Duration::from_secs(900);
const CHECKSUM_SIZE: usize = 32;
const SAMPLED_KEYS: i64 = 1000;

impl Client {
    /// The leader that the status names may be long gone. The request needs no quorum unless it needs a login: from
    /// 3.4.42 and 3.5.28, a cluster with authentication gives its status only to a user.
    pub async fn status(&self) -> Result<Status, ApiError> {
        if !self.serves_v3().await? {
            return v2::cluster::status(self.http(), self.version).await;
        }
        let status = self.raw_status().await?;
        let header = status.header().ok_or_else(|| ApiError::malformed("status", "it has no header"))?;
        let if_reported = |number: u64| (number != 0).then_some(number);
        Ok(Status {
            member: MemberId(header.member_id()),
            cluster: ClusterId(header.cluster_id()),
            version: status.version().parse().map_err(|error| ApiError::malformed("status", error))?,
            leader: if_reported(status.leader()).map(MemberId),
            term: status.raft_term(),
            index: status.raft_index(),
            applied: if_reported(status.raft_applied_index()),
            revision: header.revision(),
            size: status.db_size().unsigned_abs(),
            size_in_use: if_reported(status.raft_used_db_size().unsigned_abs()),
            is_learner: status.is_learner(),
        })
    }

    /// The minor version whose features the whole cluster may use; `None` until the members have agreed on one.
    pub async fn cluster_version(&self) -> Result<Option<(u32, u32)>, ApiError> {
        self.reported_series("etcdcluster").await
    }

    /// The minor version that this member's data is written for. It is reported from 3.6.
    pub async fn storage_version(&self) -> Result<Option<(u32, u32)>, ApiError> {
        self.reported_series("storage").await
    }

    async fn reported_series(&self, field: &str) -> Result<Option<(u32, u32)>, ApiError> {
        let answer = self.http().send(Request::get("/version")).await?.success()?;
        // 2.0 has no cluster version, and later ones say `not_decided`.
        let versions = answer.json::<serde_json::Value>("version").unwrap_or_default();
        Ok(versions[field].as_str().and_then(|text| text.parse().ok()).map(Version::series))
    }

    /// Has etcd check that the cluster can go down to this minor version, and then prepare for it.
    pub async fn enable_downgrade(&self, (major, minor): (u32, u32)) -> Result<(), ApiError> {
        for action in [DowngradeOptions::Validate, DowngradeOptions::Enable] {
            let send = |etcd: etcd_client::Client| async move {
                etcd.maintenance_client().downgrade(action(format!("{major}.{minor}"))).await
            };
            self.grpc.call(self.timeout, send).await?;
        }
        Ok(())
    }

    /// In Prometheus's text format.
    pub async fn metrics(&self) -> Result<String, ApiError> {
        let answer = self.http().send(Request::get("/metrics")).await?.success()?;
        Ok(String::from_utf8_lossy(&answer.body).into_owned())
    }

    async fn raw_status(&self) -> Result<StatusResponse, ApiError> {
        self.grpc.call(self.timeout, |mut etcd| async move { etcd.status().await }).await
    }

    /// Proves that this member is part of a quorum and has applied all that is committed. Writes no key.
    pub async fn read_with_quorum(&self) -> Result<(), ApiError> {
        if !self.serves_v3().await? {
            return v2::cluster::read_with_quorum(self.http()).await;
        }
        match self.read_as_nobody(GetOptions::new()).await {
            // etcd looks at permissions and alarms only after the quorum has answered.
            Err(ApiError::Auth(_) | ApiError::Corrupt) => Ok(()),
            outcome => outcome,
        }
    }

    async fn read_as_nobody(&self, options: GetOptions) -> Result<(), ApiError> {
        let read =
            |mut etcd: etcd_client::Client| async move { etcd.get("health", Some(options.with_count_only())).await };
        self.grpc.call_as(None, self.timeout, read).await.map(drop)
    }

    /// Whether the newest API that this version has asks for credentials.
    pub async fn auth_enabled(&self) -> Result<bool, ApiError> {
        if !self.serves_v3().await? {
            return v2::cluster::auth_enabled(self.http()).await;
        }
        let mut outcome = self.read_as_nobody(GetOptions::new().with_serializable()).await;
        if outcome.is_ok() && self.endpoint.url.is_tls() && self.version.series() >= (3, 2) {
            // From 3.2 our certificate may name a user who can read, so only a login shows whether authentication is
            // on. A login needs quorum.
            outcome = self.grpc.call_as(Some(("", "")), self.timeout, |_| async { Ok(()) }).await;
        }
        match outcome {
            Ok(()) | Err(ApiError::AuthNotEnabled) => Ok(false),
            Err(ApiError::Auth(_)) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Before 3.4 this needs quorum, and adds an entry to the raft log.
    pub async fn alarms(&self) -> Result<Vec<Alarm>, ApiError> {
        let mut alarms: Vec<_> = if !self.serves_v3().await? {
            Vec::new()
        } else if self.version.series() >= (3, 4) {
            self.raw_status().await?.errors().iter().filter_map(|error| parse_alarm(error)).collect()
        } else {
            let list = |mut etcd: etcd_client::Client| async move {
                etcd.alarm(AlarmAction::Get, AlarmType::None, None).await
            };
            self.grpc.call(self.timeout, list).await?.alarms().iter().filter_map(convert_alarm).collect()
        };
        alarms.sort();
        Ok(alarms)
    }

    pub async fn disarm(&self, alarm: &Alarm) -> Result<(), ApiError> {
        let kind = match alarm.kind {
            AlarmKind::NoSpace => AlarmType::Nospace,
            AlarmKind::Corrupt => AlarmType::Corrupt,
        };
        let disarm = |mut etcd: etcd_client::Client| async move {
            let mut options = AlarmOptions::new();
            options.with_member(alarm.member.0);
            etcd.alarm(AlarmAction::Deactivate, kind, Some(options)).await
        };
        self.grpc.call(self.timeout, disarm).await.map(drop)
    }

    pub async fn hash_kv(&self, revision: i64) -> Result<KvHash, ApiError> {
        self.require(self.version.has_kv_hash(), "KV hash")?;
        let hash = |mut etcd: etcd_client::Client| async move { etcd.hash_kv(revision).await };
        let answer = self.grpc.call(self.timeout.max(SCAN_TIMEOUT), hash).await?;
        Ok(KvHash { hash: answer.hash(), compact_revision: answer.compact_version() })
    }

    /// The number of keys at `revision`, and a digest of the first of them. A learner serves this, and every version
    /// gives the same answer for the same keys.
    pub async fn sample_keys(&self, revision: i64) -> Result<(i64, [u8; 32]), ApiError> {
        let read = |mut etcd: etcd_client::Client| async move {
            let options = GetOptions::new().with_all_keys().with_serializable().with_revision(revision);
            etcd.get("", Some(options.with_keys_only().with_limit(SAMPLED_KEYS))).await
        };
        let answer = self.grpc.call(self.timeout.max(SCAN_TIMEOUT), read).await?;
        let mut digest = Sha256::new();
        for pair in answer.kvs() {
            digest.update(pair.key().len().to_be_bytes());
            digest.update(pair.key());
            digest.update(pair.mod_revision().to_be_bytes());
        }
        Ok((answer.count(), digest.finalize().into()))
    }

    /// Returns once this member has dropped the old revisions, so that defragmenting it then frees the space.
    pub async fn compact(&self, revision: i64) -> Result<(), ApiError> {
        self.require(self.version.has_v3_api(), "history to compact")?;
        let compact = |mut etcd: etcd_client::Client| async move {
            etcd.compact(revision, Some(CompactionOptions::new().with_physical())).await
        };
        self.grpc.call(self.timeout.max(REWRITE_TIMEOUT), compact).await.map(drop)
    }

    pub async fn defragment(&self) -> Result<(), ApiError> {
        self.require(self.version.has_v3_api(), "backend to defragment")?;
        let defragment = |mut etcd: etcd_client::Client| async move { etcd.defragment().await };
        self.grpc.call(self.timeout.max(REWRITE_TIMEOUT), defragment).await.map(drop)
    }

    /// Streams the backend and its checksum, as `etcdctl snapshot save` writes them, and returns their size.
    pub async fn snapshot(&self, output: impl AsyncWrite, progress: impl Fn(u64, u64)) -> Result<u64, ApiError> {
        self.require(self.version.has_v3_api(), "snapshots")?;
        let mut output = std::pin::pin!(output);
        let unwritable = |error| ApiError::Other(format!("cannot write the snapshot: {error}"));
        let timeout = self.timeout.max(SCAN_TIMEOUT);
        // A refusal may come with the first message, and has to lead to a login like any other.
        let open = |mut etcd: etcd_client::Client| async move {
            let mut stream = etcd.snapshot().await?;
            Ok((stream.message().await?, stream))
        };
        let (mut next, mut stream) = self.grpc.call(timeout, open).await?;

        let (mut hasher, mut done, mut total) = (Sha256::new(), 0, None);
        // The last bytes received so far. At the end of the stream they are the checksum.
        let mut tail = Vec::new();
        while let Some(message) = next {
            let blob = message.blob();
            output.write_all(blob).await.map_err(unwritable)?;
            tail.extend_from_slice(blob);
            hasher.update(tail.drain(..tail.len().saturating_sub(CHECKSUM_SIZE)));
            done += blob.len() as u64;
            let total = total.get_or_insert(message.remaining_bytes().saturating_add(done + CHECKSUM_SIZE as u64));
            progress(done, done.max(*total));
            next = within(timeout, async { Ok(stream.message().await?) }).await?;
        }
        output.flush().await.map_err(unwritable)?;
        if hasher.finalize().as_slice() != tail {
            return Err(ApiError::Other(format!("the snapshot does not match its checksum after {done} bytes")));
        }
        Ok(done)
    }
}

/// Reads `memberID:123 alarm:NOSPACE`, as a status lists it among its errors.
fn parse_alarm(text: &str) -> Option<Alarm> {
    let field = |name: &str| text.split_once(name)?.1.split_whitespace().next();
    let kind = match field("alarm:")? {
        "NOSPACE" => AlarmKind::NoSpace,
        "CORRUPT" => AlarmKind::Corrupt,
        _ => return None,
    };
    // An alarm that names no member has the ID 0, which is not printed.
    Some(Alarm { member: MemberId(field("memberID:").and_then(|id| id.parse().ok()).unwrap_or(0)), kind })
}

fn convert_alarm(alarm: &etcd_client::AlarmMember) -> Option<Alarm> {
    let kind = match alarm.alarm() {
        AlarmType::Nospace => AlarmKind::NoSpace,
        AlarmType::Corrupt => AlarmKind::Corrupt,
        AlarmType::None => return None,
    };
    Some(Alarm { member: MemberId(alarm.member_id()), kind })
}
