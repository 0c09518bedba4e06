//! Performs the steps that check or change the member list.

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_planner::member::{Member, MemberId, Url};
use quorate_planner::plan::Action;

use super::context::{RetryError, StepContext};
use crate::api::{ApiError, Client};

/// Long enough for an election or two.
const SETTLING: Duration = Duration::from_secs(10);
/// etcd refuses a change until its members have been connected for five seconds.
const HEALTH_WINDOW: Duration = Duration::from_secs(5);
const LONGEST_INSISTENCE: Duration = Duration::from_secs(30);

/// Each member judges health by its own connections, and may still count a peer as down after it is back. So each
/// member is asked for this long in turn.
const TURN: Duration = Duration::from_secs(7);
/// How long etcd may still be dialling an old address. A dial that fails after the member is back marks it as down.
const OLD_DIALS: Duration = Duration::from_secs(3);

/// How long one check of the lock stays valid. A check starts processes on the host, which is too slow for every retry.
const LOCK_TRUST: Duration = Duration::from_secs(1);

/// Which voter gets a request.
#[derive(Clone, Copy, PartialEq)]
enum Recipient {
    EachInTurn,
    /// The leader, or each voter in turn while no leader is found.
    Leader,
}

async fn current_members(client: &Client) -> Result<Vec<Member>, ApiError> {
    client.read_with_quorum().await?;
    client.members().await
}

/// Checks that the member list is what the plan expects, and that every voter which the plan counts on has quorum.
pub async fn check_precondition(context: &StepContext<'_>) -> Result<()> {
    let planned_members = &context.step.planned_members;
    let host = &context.step.host;
    let activity = match context.step.action {
        Action::Stop { .. } | Action::RestartByTask(_) => format!("checking that {host} is safe to stop"),
        Action::Remove { .. } => format!("checking that {host} is safe to remove"),
        Action::Add { .. } => format!("checking that {host} is safe to add"),
        _ => "checking that the members are still up".to_owned(),
    };
    let looked = context.retry(&activity, SETTLING, || async {
        let counted = planned_members.iter().filter(|planned| planned.is_up && !planned.is_learner);
        let reads = counted.filter_map(|planned| planned.host.as_deref()).map(|host| async move {
            let read = async { Ok::<_, Error>(context.client_of(host).await?.read_with_quorum().await?) };
            read.await.map_err(|error| error.within(host))
        });
        join_all(reads).await.into_iter().collect::<Result<()>>()?;
        Ok(context.client_of(context.via()).await?.members().await?)
    });
    let members = looked.await.map_err(|error| error.hint("see `quorate doctor`"))?;
    if context.step.expects_members(&members) {
        return Ok(());
    }
    let now = members.iter().map(|member| format!("{}={}", member.id, member.peer_urls.iter().join("+"))).join(", ");
    Err(Error::failed(format!("the member list is no longer what the plan was made for; it is now {now}"))
        .hint("find out who changed it"))
}

async fn leader<'a>(context: &StepContext<'a>) -> Option<&'a str> {
    let leads = |host| async move {
        let status = context.client_of(host).await.ok()?.status().await.ok()?;
        (status.leader == Some(status.member)).then_some(host)
    };
    let mut answers: FuturesUnordered<_> = context.peers().map(leads).collect();
    while let Some(answer) = answers.next().await {
        if answer.is_some() {
            return answer;
        }
    }
    None
}

/// Sends a request until etcd accepts it. `request` must be safe to repeat, and `is_done` says whether a member list
/// shows its effect.
async fn retry_member_change<T, F>(
    context: &StepContext<'_>,
    recipient: Recipient,
    is_done: impl Fn(&[Member]) -> bool,
    request: impl Fn(Client) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T, ApiError>>,
{
    let (began, peers) = (Instant::now(), context.peers().collect_vec());
    let has_precondition = context.step.needs_precondition || matches!(context.step.action, Action::Verify { .. });
    let (checked, is_retry) = (Mutex::new(None), Mutex::new(false));
    context
        .wait("etcd's five-second health window", LONGEST_INSISTENCE, || async {
            let turn = (began.elapsed().as_secs() / TURN.as_secs()) as usize;
            // The newest member goes first. The others may not resolve its name yet, since etcd caches /etc/hosts.
            let in_turn = peers.iter().rev().copied().cycle().nth(turn).unwrap_or(&context.step.host);
            let via = if recipient == Recipient::Leader { leader(context).await.unwrap_or(in_turn) } else { in_turn };
            let client = context.client_of(via).await?;
            // The cluster may have changed during the wait. That is fine only if our own unanswered request changed it.
            let was_tried = std::mem::replace(&mut *is_retry.lock(), true);
            if was_tried
                && has_precondition
                && let Err(gone) = check_precondition(context).await
                && !client.members().await.is_ok_and(|members| is_done(&members))
            {
                return Err(RetryError::Fatal(gone));
            }
            if checked.lock().is_none_or(|(host, at): (&str, Instant)| host != via || at.elapsed() > LOCK_TRUST) {
                context.check_lock(via).await.map_err(RetryError::Fatal)?;
                *checked.lock() = Some((via, Instant::now()));
            }
            let (answer, last_start) = (request(client).await, *context.run.last_start.lock().await);
            // etcd logs a warning for each refusal, so it is not asked again while the answer cannot change.
            if let (Err(ApiError::Unhealthy), Some(started)) = (&answer, last_start) {
                tokio::time::sleep(HEALTH_WINDOW.saturating_sub(started.elapsed())).await;
            }
            answer.map_err(|cause| match cause {
                // A new ID is a hash of the URLs and the time in seconds. If it was just removed, etcd says "not found".
                ApiError::NotEnoughStarted | ApiError::MemberNotFound | ApiError::PeerUrlExists => cause.into(),
                _ if cause.is_transient() => cause.into(),
                _ => RetryError::Fatal(cause.into()),
            })
        })
        .await
}

pub async fn add(context: &StepContext<'_>, urls: &[Url], as_learner: bool) -> Result<String> {
    let is_meant = |member: &Member| member.peer_urls == urls;
    let is_added = |members: &[Member]| members.iter().any(is_meant);
    let member = retry_member_change(context, Recipient::EachInTurn, is_added, |client| async move {
        // An earlier attempt may have gone through although its answer did not come.
        match client.members().await?.into_iter().find(is_meant) {
            Some(member) => Ok(member),
            None => client.member_add(urls, as_learner).await,
        }
    });
    Ok(format!("member {}", member.await?.id))
}

/// Removes the member for which `is_meant` is true, if there is one, and checks the list afterwards.
pub async fn remove(context: &StepContext<'_>, is_meant: impl Fn(&Member) -> bool + Sync) -> Result<Option<String>> {
    let is_meant = &is_meant;
    let is_removed = |members: &[Member]| !members.iter().any(is_meant);
    retry_member_change(context, Recipient::EachInTurn, is_removed, |client| async move {
        let Some(member) = current_members(&client).await?.into_iter().find(is_meant) else { return Ok(None) };
        client.member_remove(member.id).await?;
        match is_removed(&client.members().await?) {
            true => Ok(Some(format!("member {}", member.id))),
            false => Err(ApiError::TimedOut),
        }
    })
    .await
}

pub async fn update(context: &StepContext<'_>, id: MemberId, urls: &[Url]) -> Result<()> {
    let is_updated = |members: &[Member]| members.iter().any(|member| member.id == id && member.peer_urls == urls);
    retry_member_change(context, Recipient::EachInTurn, is_updated, |client| async move {
        client.member_update(id, urls).await
    })
    .await?;
    tokio::time::sleep(OLD_DIALS).await;
    Ok(())
}

pub async fn promote(context: &StepContext<'_>, id: MemberId) -> Result<()> {
    let is_promoted = |members: &[Member]| members.iter().any(|member| member.id == id && !member.is_learner);
    // A follower forwards a promotion to the leader without the certificate's user, and on most versions without the token.
    retry_member_change(context, Recipient::Leader, is_promoted, |client| async move {
        match client.member_promote(id).await {
            Err(ApiError::AlreadyVoter) => Ok(()),
            other => other,
        }
    })
    .await
}

/// Moves leadership off the host. It is no error if that fails: the others then elect a leader, at the cost of a pause.
pub async fn move_leader(context: &StepContext<'_>, transferees: &[String]) -> Result<Option<String>> {
    let client = context.client().await?;
    for transferee in transferees {
        let status = client.status().await?;
        if status.leader != Some(status.member) {
            return Ok(None);
        }
        context.check_lock(&context.step.host).await?;
        let transferees_client = context.client_of(transferee).await?;
        if let Ok(transferees_status) = transferees_client.status().await
            && client.move_leader(transferees_status.member).await.is_ok()
        {
            return Ok(Some(format!("{transferee} leads now")));
        }
    }
    Ok(Some("no voter took over, so there will be an election".to_owned()))
}

pub async fn take_leadership(context: &StepContext<'_>) -> Result<()> {
    let client = context.client().await?;
    context
        .wait("it to lead", SETTLING, || async {
            let status = client.status().await?;
            if status.leader == Some(status.member) {
                return Ok(());
            }
            let leader =
                leader(context).await.ok_or(RetryError::NotYet("no member that was inspected leads".to_owned()))?;
            context.check_lock(leader).await.map_err(RetryError::Fatal)?;
            context.client_of(leader).await?.move_leader(status.member).await?;
            Err(RetryError::NotYet("it does not lead yet".to_owned()))
        })
        .await
}
