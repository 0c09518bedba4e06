//! Compares a member's list and keys with the other voters'. A voter that does not answer does not count as agreeing:
//! each check either fails or gives a remark for the step's outcome.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::future::join_all;
use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::words::list;
use quorate_planner::api::{HashComparison, KvHash, Status, compare_hashes};
use quorate_planner::member::{Member, MemberId};

use super::context::{RetryError, StepContext};
use crate::api::{self, ApiError, Client};
use crate::hashkv::hash_at;

const BRIEFLY: Duration = Duration::from_secs(1);
/// How long to wait for a voter that does not answer. It may have been started at the same moment.
const GRACE: Duration = Duration::from_secs(3);
/// A learner's keys are compared this often before a difference counts, in case a compaction was under way.
const COMPARISONS: usize = 3;

/// The member list of each other voter, from its client port or else from its peer port.
pub async fn lists<'a>(context: &StepContext<'a>) -> Vec<(&'a str, Result<Vec<Member>>)> {
    let ask = |host| async move {
        let (remote, (endpoints, client)) = (context.remote_of(host)?, context.endpoints(host).await?);
        let cause = match client.with_timeout(BRIEFLY).members().await {
            Ok(members) => return Ok(members),
            Err(cause) => cause,
        };
        let access = remote.peer_access(&endpoints).await?;
        let member_list = api::peer_member_list(&remote.login()?.connection, &endpoints.peer_url, &access);
        match tokio::time::timeout(BRIEFLY, member_list).await {
            Ok(Ok((_, members))) => Ok(members),
            _ => Err(cause.into()),
        }
    };
    join_all(context.peers().map(|host| async move { (host, ask(host).await) })).await
}

/// Waits until every voter that answers has the same list as member `own`.
pub async fn member_lists(
    context: &StepContext<'_>,
    client: &Client,
    own: MemberId,
    limit: Duration,
) -> Result<Option<String>> {
    let began = Instant::now();
    context
        .wait("all members to hold one member list", limit, || async {
            let members = client.members().await?;
            if !members.iter().any(|member| member.id == own && member.has_started() && !member.is_learner) {
                return Err(RetryError::NotYet("it does not list itself as a started voter".to_owned()));
            }
            let mut silent = Vec::new();
            for (host, theirs) in lists(context).await {
                match theirs {
                    Ok(theirs) if theirs == members => {}
                    Ok(_) => return Err(RetryError::NotYet(format!("{host} has another"))),
                    Err(error) => silent.push(error.within(host).message),
                }
            }
            let gap = (!silent.is_empty()).then(|| format!("could not read every member list ({})", silent.join("; ")));
            after_grace(began, limit, gap)
        })
        .await
}

/// Asks for a retry during the grace period, in which a voter that did not answer may still do so.
fn after_grace(began: Instant, limit: Duration, gap: Option<String>) -> Result<Option<String>, RetryError> {
    match gap {
        Some(gap) if began.elapsed() < GRACE.min(limit) => Err(RetryError::NotYet(gap)),
        gap => Ok(gap),
    }
}

/// Waits until a voter's hash equals that of one other voter.
pub async fn voters_keys(context: &StepContext<'_>, client: &Client, limit: Duration) -> Result<Option<String>> {
    let began = Instant::now();
    context
        .wait("its keys to match the others'", limit, || async {
            let own = client.status().await?;
            if !own.version.has_kv_hash() {
                return Ok(None);
            }
            let (mut causes, mut may_pass) = (Vec::new(), false);
            for host in context.peers() {
                match against_voter(&context.client_of(host).await?, client, &own).await {
                    Ok(HashComparison::Same) => return Ok(None),
                    Ok(HashComparison::Different) => {
                        let revision = own.revision;
                        return Err(RetryError::NotYet(format!(
                            "at revision {revision} they differ from those of {host}"
                        )));
                    }
                    Ok(HashComparison::Unknown) => {
                        causes.push(format!("{host}: its version or its last compaction differs"))
                    }
                    Err(cause) => {
                        may_pass |= cause.is_transient();
                        causes.push(format!("{host}: {cause}"));
                    }
                }
            }
            let gap = (!causes.is_empty()).then(|| format!("its keys were not compared ({})", causes.join("; ")));
            if may_pass { after_grace(began, limit, gap) } else { Ok(gap) }
        })
        .await
}

async fn against_voter(other: &Client, client: &Client, own: &Status) -> Result<HashComparison, ApiError> {
    // Two versions may hash the same keys differently.
    if other.with_timeout(BRIEFLY).status().await?.version != own.version {
        return Ok(HashComparison::Unknown);
    }
    match tokio::try_join!(hash_at(client, own.revision), hash_at(other, own.revision))? {
        (Some(ours), Some(theirs)) => Ok(compare_hashes(ours, theirs)),
        _ => Ok(HashComparison::Unknown),
    }
}

/// Fails unless a learner has the keys of at least one voter, and differs from none.
///
/// A learner serves no `HashKV`, but gives the same hash at its peer port. Where that hash is unavailable or cannot be
/// compared, the number of keys and a sample of them are compared instead, and the remark says so.
pub async fn learners_keys(context: &StepContext<'_>, learner: &Client, limit: Duration) -> Result<Option<String>> {
    let differences = AtomicUsize::new(0);
    context
        .wait("its keys to be compared with a voter's", limit, || async {
            let own = learner.status().await?;
            let hash = learners_hash(context, own.revision).await;
            let (own, hash) = (&own, hash.as_ref().ok().copied());
            let each = context.peers().map(|host| async move {
                let compare = async { Ok(against_learner(&context.client_of(host).await?, learner, own, hash).await?) };
                (host, compare.await.map_err(|error: Error| error.within(host).message))
            });
            let found = join_all(each).await;
            let hosts = |wanted| found.iter().filter(move |(_, found)| *found == Ok(wanted)).map(|(host, _)| *host);
            if let differing @ [_, ..] = hosts(Match::Different).collect_vec().as_slice() {
                let cause = format!("at revision {} its keys differ from those of {}", own.revision, list(differing));
                return Err(match differences.fetch_add(1, Ordering::Relaxed) + 1 {
                    ..COMPARISONS => RetryError::NotYet(cause),
                    _ => RetryError::Fatal(Error::failed(format!("the learner was not promoted: {cause}")).hint(
                        "see with `quorate doctor` whether the voters agree; if so, remove this host and add it again",
                    )),
                });
            }
            if hosts(Match::ByHash).next().is_some() {
                Ok(None)
            } else if hosts(Match::BySample).next().is_some() {
                Ok(Some("before the promotion, only the number of keys and a sample could be compared".to_owned()))
            } else {
                Err(RetryError::NotYet(found.into_iter().filter_map(|(_, found)| found.err()).join("; ")))
            }
        })
        .await
}

#[derive(Clone, Copy, PartialEq)]
enum Match {
    ByHash,
    BySample,
    Different,
}

async fn learners_hash(context: &StepContext<'_>, revision: i64) -> Result<KvHash> {
    let (remote, (endpoints, _)) = (context.remote()?, context.endpoints(&context.step.host).await?);
    let access = remote.peer_access(&endpoints).await?;
    Ok(api::peer_hash(&remote.login()?.connection, &endpoints.peer_url, &access, revision).await?)
}

async fn against_learner(
    voter: &Client,
    learner: &Client,
    own: &Status,
    hash: Option<KvHash>,
) -> Result<Match, ApiError> {
    let is_same_version = voter.status().await?.version == own.version;
    if let Some(ours) = hash.filter(|_| is_same_version) {
        match hash_at(voter, own.revision).await?.map(|theirs| compare_hashes(ours, theirs)) {
            Some(HashComparison::Same) => return Ok(Match::ByHash),
            Some(HashComparison::Different) => return Ok(Match::Different),
            Some(HashComparison::Unknown) | None => {}
        }
    }
    // After this read the voter has every revision that a correct learner can have.
    voter.read_with_quorum().await?;
    match tokio::join!(learner.sample_keys(own.revision), voter.sample_keys(own.revision)) {
        (_, Err(ApiError::FutureRevision)) => Ok(Match::Different),
        (ours, theirs) => Ok(if ours? == theirs? { Match::BySample } else { Match::Different }),
    }
}
