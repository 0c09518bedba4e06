//! Chooses the authoritative cluster when the hosts hold several. Having client data counts for more than size.

use crate::note::Note;
use crate::observation::Observation;
use crate::observation::divergence::CandidateCluster;

/// What the command line says about which cluster is authoritative.
#[derive(Clone, Debug, Default)]
pub struct SourceChoice {
    /// The host named by `--from`, whose cluster is authoritative.
    pub from: Option<String>,
    /// Hosts that are to be added, so a cluster that they form is unlikely to be the authoritative one.
    pub new_members: Vec<String>,
}

/// The clusters that may be authoritative, the likeliest first. If there are several, the operator must choose.
pub fn candidates<'s, 'a>(
    clusters: &'s [CandidateCluster<'a>],
    observation: &Observation,
    choice: &SourceChoice,
) -> Vec<&'s CandidateCluster<'a>> {
    if let Some(host) = &choice.from {
        return clusters.iter().filter(|candidate| candidate.includes(host)).collect();
    }
    let new_members = |candidate: &CandidateCluster| {
        candidate.replicas.iter().filter(|replica| choice.new_members.contains(&replica.host.name)).count()
    };
    let mut left: Vec<_> = clusters.iter().collect();
    narrow(&mut left, |candidate| !has_logged_own_removal(candidate));
    narrow(&mut left, |candidate| !clusters.iter().any(|other| supersedes(other, candidate, observation)));
    narrow(&mut left, |candidate| new_members(candidate) < candidate.replicas.len());
    narrow(&mut left, CandidateCluster::holds_client_keys);
    narrow(&mut left, |candidate| new_members(candidate) == 0);
    if !left.iter().any(|candidate| candidate.holds_client_keys()) {
        narrow(&mut left, |candidate| !clusters.iter().any(|other| lists_host_of(candidate, other)));
        narrow(&mut left, CandidateCluster::may_have_quorum);
    }
    narrow(&mut left, |candidate| !clusters.iter().any(|other| is_majority_over(other, candidate)));
    left
}

/// Keeps the clusters that pass the test, or all of them if none does.
fn narrow<'a>(clusters: &mut Vec<&CandidateCluster<'a>>, passes: impl Fn(&CandidateCluster<'a>) -> bool) {
    if clusters.iter().any(|candidate| passes(candidate)) {
        clusters.retain(|candidate| passes(candidate));
    }
}

/// Whether each member's own log records its removal. Such a member cannot run, whatever `--force-new-cluster` has
/// since added to the log.
fn has_logged_own_removal(candidate: &CandidateCluster) -> bool {
    candidate
        .replicas
        .iter()
        .all(|replica| replica.facts.log().is_some_and(|log| log.removed.contains(&replica.member)))
}

fn supersedes(newer: &CandidateCluster, older: &CandidateCluster, observation: &Observation) -> bool {
    let evicted = |by: &CandidateCluster, whom: &CandidateCluster| {
        let removed = by.removed();
        by.cluster == whom.cluster && whom.replicas.iter().all(|replica| removed.contains(&replica.member))
    };
    // If each has removed the other, or the removed members still have a quorum, only the note of a rebuild by quorate
    // decides between them.
    let rebuilt_without_it = || {
        observation.notes().any(|note| {
            matches!(note, Note::Rebuilt(rebuild) if older.replicas.iter().all(|replica| rebuild.evicted.contains_key(&replica.member)))
        })
    };
    evicted(newer, older) && (!(evicted(older, newer) || older.may_have_quorum()) || rebuilt_without_it())
}

/// Whether `candidate` has a host of another cluster in its member list. A host that bootstrapped a cluster by accident
/// lists the original members in this way, as members that never started.
fn lists_host_of(candidate: &CandidateCluster, other: &CandidateCluster) -> bool {
    let viewed = candidate
        .replicas
        .iter()
        .filter_map(|replica| replica.facts.member_list.as_ref())
        .flat_map(|member_list| &member_list.members);
    let members = viewed.chain(candidate.logs().flat_map(|log| &log.members));
    let mut urls = members.flat_map(|member| &member.peer_urls);
    candidate.cluster != other.cluster
        && urls.any(|url| other.replicas.iter().any(|replica| replica.host.is_called(&url.host)))
}

/// Whether `many` is a majority that follows the same leader as `few`. The two then differ only in their keys, and the
/// majority's copy is taken to be correct.
fn is_majority_over(many: &CandidateCluster, few: &CandidateCluster) -> bool {
    let leader = |candidate: &CandidateCluster| {
        candidate.replicas.first()?.facts.answer.as_ref().filter(|answer| answer.quorum)?.status.leader
    };
    let voters = many
        .replicas
        .first()
        .and_then(|replica| replica.facts.member_list.as_ref())
        .map_or(0, |member_list| member_list.members.len());
    many.cluster == few.cluster
        && leader(many).is_some()
        && leader(many) == leader(few)
        && many.replicas.len() * 2 > voters
        && many.replicas.len() > few.replicas.len()
}
