//! The reasons for refusing to plan a command, with their messages and hints.

use quorate_base::error::{Error, Kind};
use quorate_base::words::{bytes, count, flags_and_variables, list, sample};
use serde::Serialize;

use crate::diagnose::UNANSWERED_FIX;
use crate::diagnose::configuration::scheme_fix;
use crate::member::{MemberId, Url};
use crate::version::Version;

const KEYS_SHOWN: usize = 20;

/// Why a command cannot be planned safely. The names of variants and fields are codes and keys in JSON output.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error, strum::EnumDiscriminants)]
#[strum_discriminants(name(RefusalCode), derive(Serialize, strum::EnumIter), serde(rename_all = "kebab-case"))]
#[serde(tag = "code", rename_all = "kebab-case")]
pub enum Refusal {
    #[error("{name} is not one of the cluster's hosts")]
    UnknownHost { name: String, nearest: Option<String> },
    #[error("{name} is not a host, member name or member ID of this cluster{}", listed("it may mean", candidates))]
    UnknownMember { name: String, candidates: Vec<String> },
    #[error("cannot tell which member {name} is{}", listed("it may be", candidates))]
    UnmatchedMember { name: String, candidates: Vec<String> },
    #[error("--prune would remove {}, which may be on {}, which cannot be reached", list(members), list(hosts))]
    MayBeInInventory { members: Vec<String>, hosts: Vec<String> },
    #[error("{host}: {cause}")]
    Unanswered { host: String, cause: String },
    #[error("the cluster's quorum may rest on {}, which could not be inspected", list(members))]
    NotInspected { members: Vec<String> },
    #[error(
        "things changed while the question waited, so the plan that was shown no longer holds{}",
        listed("it answers again:", hosts_back)
    )]
    PlanChanged { hosts_back: Vec<String> },
    #[error("{host} is listed at {url}, but its settings have its peers use {}", if url.is_tls() { "plain http" } else { "https" })]
    SchemeChanged { host: String, url: Url },
    #[error("{name} is not powered off, since it answers SSH: {cause}")]
    NotFenced { name: String, cause: String },
    #[error(
        "the discovery entry lists none of this cluster's members, past or present, so it may be another cluster's"
    )]
    ForeignDiscovery,
    #[error("{host}: etcd is not installed")]
    NoEtcd { host: String },
    #[error("{host}: {cause}")]
    Unreadable {
        host: String,
        cause: String,
        #[serde(skip)]
        advice: Option<String>,
        /// Whether something broke or timed out, as opposed to being set up wrongly.
        #[serde(skip)]
        is_failure: bool,
    },
    #[error("{host} is unreachable: {cause}")]
    Unseen { host: String, cause: String },
    #[error("{host}: {cause}")]
    Unchangeable {
        host: String,
        cause: String,
        #[serde(skip)]
        advice: Option<String>,
    },
    #[error("no host that could be read holds usable etcd data{}", listed("copy found:", snapshots))]
    NoData {
        snapshots: Vec<String>,
        /// Whether every host was read, and holds nothing at all.
        #[serde(skip)]
        is_blank: bool,
    },
    #[error("it is unclear which is the authoritative cluster: the one on {}", clusters.iter().map(list).collect::<Vec<_>>().join(", or the one on "))]
    UnclearSide {
        #[serde(rename = "sides")]
        clusters: Vec<Vec<String>>,
    },
    #[error("--from {host}: that host holds no usable data of a member")]
    BadSource { host: String },
    #[error("a snapshot restore was cut short")]
    UnfinishedRestore,
    #[error("the cluster has no quorum: {up} of {} work, and {needed} must", count(*voters, "voter"))]
    NoQuorum { voters: usize, up: usize, needed: usize },
    #[error("{} {} down, unreachable or unreadable", list(members), if members.len() == 1 { "is" } else { "are" })]
    MembersDown { members: Vec<String> },
    #[error("{host} is no longer at the address that the member list gives, so a new member could not reach it")]
    AddressChanged { host: String },
    #[error("without {member}, {up} of {} would work, which is no quorum; down already: {}", count(*voters, "voter"), list(down))]
    WouldLoseQuorum { member: String, voters: usize, up: usize, down: Vec<String> },
    #[error("{member} is still a learner, and etcd allows one at a time")]
    LearnerInTheWay { member: String },
    #[error("{} did not come back from a restart", list(members))]
    Fallen { members: Vec<String> },
    #[error("{member} is the last working voter")]
    LastVoter { member: String },
    #[error("{host} holds {} that the cluster lacks: {}", count(keys.len(), "client key"), sample(keys, KEYS_SHOWN))]
    ForeignData { host: String, keys: Vec<String> },
    #[error("{host} holds another cluster's data, and not all its keys can be read")]
    UnreadData { host: String },
    #[error("{host} has etcd {has}, but the cluster runs {cluster}")]
    VersionMismatch { host: String, has: Version, cluster: Version },
    #[error("{host} would be called {name}, as {other} is")]
    DuplicateName { host: String, name: String, other: String },
    #[error("{host} would have the peer URL {url}, which {other} has")]
    DuplicateUrl { host: String, url: String, other: String },
    #[error("{host}: {cause}")]
    NoAddress { host: String, cause: String },
    #[error("{host} has {}, with which etcd will not start", flags_and_variables(settings))]
    SettingsConflict { host: String, settings: Vec<String> },
    #[error("{host}: {cause}")]
    Certificate { host: String, cause: String },
    #[error("{host} has {} free in {path}, and needs {} for {purpose}", bytes(*free), bytes(*needed))]
    NoSpace { host: String, path: String, purpose: &'static str, free: u64, needed: u64 },
    #[error("{from} cannot reach {to} at {address}")]
    PortBlocked { from: String, to: String, address: String },
    #[error("{name} is not lost: {evidence}")]
    NotLost { name: String, evidence: String },
    #[error("{} could not be reached or read, and may hold newer data or come back as a second cluster", list(members))]
    VotersUnaccounted { members: Vec<String> },
    #[error("{host} holds member {member}, but {evidence}")]
    OriginalMayLive { host: String, member: MemberId, evidence: String },
    #[error("{} already {} etcd data", list(hosts), if hosts.len() == 1 { "holds" } else { "hold" })]
    AlreadyFounded { hosts: Vec<String> },
    #[error("the live members do not agree on the member list: {lists}")]
    ListsDisagree { lists: String },
    #[error("cannot read the discovery entry through {host}: {cause}")]
    Discovery { host: String, cause: String },
    #[error("etcd {version} has no {feature}")]
    Unsupported { version: Version, feature: &'static str },
    #[error("{host} has no etcdutl or etcdctl that can restore a snapshot")]
    NoRestoreTool { host: String },
    #[error("the restore would drop {}: {cause}", count(*keys, "v2 key"))]
    WouldDropV2 { keys: usize, cause: &'static str },
    #[error("the restore would turn {api} authentication off: {cause}")]
    WouldDropAuth { api: &'static str, cause: &'static str },
    #[error(
        "{file} is a sound database, but has no checksum: it is a copy of a member's file, and may lack that member's last writes"
    )]
    NoChecksum { file: String },
    #[error("{file} is from etcd {}.{}, but {host} has etcd {has}", snapshot.major, snapshot.minor)]
    SnapshotTooNew { file: String, snapshot: Version, host: String, has: Version },
    #[error("cannot go from etcd {from} to {to}: {cause}")]
    UpgradeGate { from: Version, to: Version, cause: String },
    #[error("{host} holds no member of the cluster")]
    NotAMember { host: String },
    #[error("{name}: {cause}")]
    BadSetting { name: String, cause: String, nearest: Option<String> },
    #[error("{host}: no key is at hand for the CA of {path}, which is {issuer}{}", listed("tried", causes))]
    NoCaKey { host: String, path: String, issuer: String, causes: Vec<String> },
    #[error("{} {} not trust the CA in {folder} yet", list(hosts), if hosts.len() == 1 { "does" } else { "do" })]
    CaNotTrusted { hosts: Vec<String>, folder: String },
    #[error("nothing is deleted unless the cluster is known to be healthy, and {evidence}")]
    Unhealthy { evidence: String },
}

fn listed(label: &str, items: &[String]) -> String {
    items.iter().map(|item| format!("\n  {label} {item}")).collect()
}

impl Refusal {
    pub fn unchangeable(host: &str, error: Error) -> Self {
        Self::Unchangeable { host: host.to_owned(), cause: error.message, advice: error.hint }
    }

    pub fn cannot_change(host: &str, cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::Unchangeable { host: host.to_owned(), cause: cause.into(), advice: Some(advice.into()) }
    }

    pub(super) fn two_voters(host: &str) -> Self {
        let cause = "its cluster has two voters, and there is no quorum without both";
        Self::cannot_change(host, cause, "add a third member first")
    }

    pub(super) fn unreadable(host: &str, error: &Error) -> Self {
        let Error { kind, message: cause, hint: advice } = error.clone();
        Self::Unreadable { host: host.to_owned(), cause, advice, is_failure: kind == Kind::Failed }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::UnknownHost { nearest: Some(nearest), .. } => format!("did you mean {nearest}?"),
            Self::UnknownHost { .. } => "put it in the inventory, and in the group etcd if there is one".to_owned(),
            Self::UnknownMember { .. } => "`quorate status` lists them".to_owned(),
            Self::UnmatchedMember { .. } => "name the member by its ID, or give the host its peer address in the variable etcd_address".to_owned(),
            Self::MayBeInInventory { .. } => "bring those hosts back, or name the members to `quorate remove`".to_owned(),
            Self::Unanswered { .. } => UNANSWERED_FIX.to_owned(),
            Self::NotInspected { .. } => "put their hosts in the inventory, and make them reachable over SSH".to_owned(),
            Self::PlanChanged { .. } => "run the command again to see the plan for how things are now".to_owned(),
            Self::SchemeChanged { url, .. } => scheme_fix(url),
            Self::NotFenced { .. } => "fix the login, or power it off; if it is cut off from the other members and from all clients, pass --fenced".to_owned(),
            Self::ForeignDiscovery => "check the URL; if the entry is this cluster's, delete its members and run this again".to_owned(),
            Self::NoEtcd { .. } => "pass --install to `bootstrap` or `add`; or install the cluster's version of etcd there, which need not be started".to_owned(),
            Self::Unreadable { advice: None, is_failure: true, .. } => "run this again; if it fails in the same way, see `quorate doctor`".to_owned(),
            Self::Unreadable { advice: hint, .. } | Self::Unchangeable { advice: hint, .. } => return hint.clone(),
            Self::Unseen { .. } => "bring the host back, or check its address in the inventory".to_owned(),
            Self::NoData { is_blank: false, .. } => "run `quorate snapshot restore FILE`, or give it the HOST:PATH of a copy on a host".to_owned(),
            Self::NoData { .. } => "run `quorate snapshot restore FILE`, or `quorate bootstrap` for a new, empty cluster".to_owned(),
            Self::UnclearSide { .. } | Self::BadSource { .. } => "see `quorate doctor`, then name a host of the cluster to keep with --from HOST".to_owned(),
            Self::UnfinishedRestore => "run `quorate snapshot restore FILE` again, or give it up with `quorate recover-cluster --from HOST`".to_owned(),
            Self::NoQuorum { .. } | Self::AddressChanged { .. } | Self::WouldLoseQuorum { .. } | Self::ListsDisagree { .. } => "run `quorate recover-cluster` first".to_owned(),
            Self::MembersDown { members } => format!(
                "`quorate recover-cluster` repairs members that can be reached; for those gone for good, use `quorate replace {} NEW` or `quorate recover-cluster --lost {}`",
                members.first()?,
                members.join(",")
            ),
            Self::LearnerInTheWay { member } => format!("finish its join with `quorate add {member}`, or take it out with `quorate remove {member}`"),
            Self::Fallen { .. } => "fix that first".to_owned(),
            Self::LastVoter { .. } => "add another member first".to_owned(),
            Self::ForeignData { .. } | Self::UnreadData { .. } => {
                "copy what you need, then pass --discard-foreign-data, which moves that data aside; if that is the data to keep, run `quorate recover-cluster --from HOST`".to_owned()
            }
            Self::VersionMismatch { cluster, .. } => format!("install etcd {}.{} there", cluster.major, cluster.minor),
            Self::DuplicateName { .. } => "give it a name of its own with the variable etcd_member_name".to_owned(),
            Self::DuplicateUrl { .. } | Self::NoAddress { .. } => "give the address that its peers should use in the variable etcd_address".to_owned(),
            Self::SettingsConflict { .. } => "keep one of each pair".to_owned(),
            Self::Certificate { .. } => "`quorate certs renew` renews a member's; where a new host has none, quorate issues one given --ca-key FILE".to_owned(),
            Self::NoSpace { .. } => "free some space there".to_owned(),
            Self::PortBlocked { .. } => "open the peer port both ways".to_owned(),
            Self::NotLost { .. } => "--lost is for members that are powered off or fenced; `quorate remove` removes one that still runs".to_owned(),
            Self::VotersUnaccounted { members } => {
                format!("bring them back; or, if they are powered off or fenced for good, pass --lost {}", members.join(","))
            }
            Self::OriginalMayLive { host, .. } => {
                format!("power the old host off and run `quorate replace OLD {host}`; or, if the old address leads to {host}, set etcd_address to it")
            }
            Self::AlreadyFounded { .. } => "`quorate add` joins hosts to a cluster, and `quorate recover-cluster` repairs one".to_owned(),
            Self::NoRestoreTool { .. } => "install etcd's client tools there; for a container, pull an image that has etcdutl or etcdctl".to_owned(),
            Self::WouldDropV2 { .. } => "pass --drop-v2-keys to restore without them".to_owned(),
            Self::WouldDropAuth { api, .. } => format!("pass --drop-auth to restore all the same, then create the {api} users and roles and enable authentication again"),
            Self::NoChecksum { .. } => "pass --skip-hash-check to restore it all the same".to_owned(),
            Self::SnapshotTooNew { snapshot, .. } => format!("install etcd {}.{} on every host, or restore an older snapshot", snapshot.major, snapshot.minor),
            Self::NotAMember { .. } => "`quorate status` lists the members".to_owned(),
            Self::BadSetting { nearest, .. } => format!("did you mean {}?", nearest.as_ref()?),
            Self::NoCaKey { .. } => "pass --ca-key FILE; if the key is lost, `quorate certs rotate-ca` moves a working cluster to a new CA".to_owned(),
            Self::CaNotTrusted { .. } => "run this without --finish first, and then move the clients".to_owned(),
            Self::Unhealthy { .. } => "see `quorate doctor`; `quorate clean --list` shows what there is".to_owned(),
            Self::Discovery { .. } | Self::Unsupported { .. } | Self::UpgradeGate { .. } => return None,
        })
    }
}

impl From<&Refusal> for Error {
    fn from(refusal: &Refusal) -> Self {
        let kind = match refusal {
            Refusal::UnknownHost { .. }
            | Refusal::UnknownMember { .. }
            | Refusal::NoEtcd { .. }
            | Refusal::NotAMember { .. }
            | Refusal::BadSetting { .. }
            | Refusal::Unreadable { is_failure: false, .. } => Kind::Input,
            _ => Kind::Refused,
        };
        Self { kind, message: refusal.to_string(), hint: refusal.hint() }
    }
}
