//! Decides which side is the real cluster: the one with the data, not the biggest one.

use crate::note::Note;
use crate::observation::Observation;
use crate::observation::divergence::CandidateCluster;

/// What the operator has said about it.
#[derive(Clone, Debug, Default)]
pub struct SourceChoice {
    pub from: Option<String>,
    /// Hosts that are to join, and so are not the real side.
    pub new_members: Vec<String>,
}

/// The sides that may be real, the likeliest first. More than one means that only the operator can say.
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
    narrow(&mut left, |candidate| !is_removed_by_own_word(candidate));
    narrow(&mut left, |candidate| !clusters.iter().any(|other| supersedes(other, candidate, observation)));
    narrow(&mut left, |candidate| new_members(candidate) < candidate.replicas.len());
    narrow(&mut left, CandidateCluster::holds_client_keys);
    narrow(&mut left, |candidate| new_members(candidate) == 0);
    if !left.iter().any(|candidate| candidate.holds_client_keys()) {
        narrow(&mut left, |candidate| !clusters.iter().any(|other| awaits(candidate, other)));
        narrow(&mut left, CandidateCluster::may_have_quorum);
    }
    narrow(&mut left, |candidate| !clusters.iter().any(|other| outvotes(other, candidate)));
    left
}

/// Keeps the sides that pass, unless none does.
fn narrow<'a>(clusters: &mut Vec<&CandidateCluster<'a>>, passes: impl Fn(&CandidateCluster<'a>) -> bool) {
    if clusters.iter().any(|candidate| passes(candidate)) {
        clusters.retain(|candidate| passes(candidate));
    }
}

/// Such members cannot run, whatever `--force-new-cluster` has since added to their logs.
fn is_removed_by_own_word(candidate: &CandidateCluster) -> bool {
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
    // Where each side has removed the other, or the removed still have a quorum, only a rebuild of ours settles it.
    let rebuilt_without_it = || {
        observation.notes().any(|note| {
            matches!(note, Note::Rebuilt(rebuild) if older.replicas.iter().all(|replica| rebuild.evicted.contains_key(&replica.member)))
        })
    };
    evicted(newer, older) && (!(evicted(older, newer) || older.may_have_quorum()) || rebuilt_without_it())
}

/// Whether `side` lists a host of `other` as a member that never started, as strays list the real members.
fn awaits(candidate: &CandidateCluster, other: &CandidateCluster) -> bool {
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

/// Among members that follow one leader and differ only in their keys, a majority that agrees is the sound copy.
fn outvotes(many: &CandidateCluster, few: &CandidateCluster) -> bool {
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
