//! Turns etcd's error messages into typed errors.

use quorate_base::error::Error;

/// Why a request to etcd failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    #[error("cannot reach etcd: {0}")]
    Unreachable(String),
    /// A change that timed out may still take effect.
    #[error("etcd did not answer in time")]
    TimedOut,
    #[error("TLS with etcd failed: {0}")]
    Tls(String),
    #[error("etcd refused access: {0}")]
    Auth(String),
    /// The member runs and asks for a user, but a login goes through the raft log.
    #[error("etcd asks for a login, which did not go through for lack of a quorum")]
    LoginNeedsQuorum,
    #[error("etcd reports an unhealthy cluster: it has not been connected to its voters for five seconds")]
    Unhealthy,
    #[error("etcd refused the change: too few members would have started")]
    NotEnoughStarted,
    #[error("the learner has not caught up with the leader")]
    LearnerBehind,
    #[error("the member is already a voter")]
    AlreadyVoter,
    #[error("the cluster has as many learners as it allows")]
    TooManyLearners,
    #[error("the cluster has no such member")]
    MemberNotFound,
    #[error("another member has that peer URL")]
    PeerUrlExists,
    #[error("the cluster has no leader")]
    NoLeader,
    #[error("that revision has been compacted")]
    Compacted,
    #[error("the member has not reached that revision")]
    FutureRevision,
    #[error("a learner does not serve that request")]
    NotForLearner,
    #[error("etcd serves no keys while it has a CORRUPT alarm")]
    Corrupt,
    #[error("authentication is not enabled")]
    AuthNotEnabled,
    #[error("etcd's answer is too large")]
    TooLarge,
    #[error("{0}")]
    Other(String),
}

impl ApiError {
    /// Whether the same request may succeed later without the operator's help.
    pub fn is_transient(&self) -> bool {
        use ApiError::*;
        matches!(
            self,
            Unreachable(_) | TimedOut | Unhealthy | NoLeader | LoginNeedsQuorum | LearnerBehind | FutureRevision
        )
    }

    /// A short description for the debug log. It quotes nothing from etcd, whose messages can name keys.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "unreachable",
            Self::TimedOut => "timed out",
            Self::Tls(_) => "TLS failed",
            Self::Auth(_) => "access denied",
            Self::LoginNeedsQuorum | Self::NoLeader => "no leader",
            Self::Unhealthy => "unhealthy cluster",
            Self::NotEnoughStarted => "too few started members",
            Self::LearnerBehind => "learner is behind",
            Self::AlreadyVoter => "already a voter",
            Self::TooManyLearners => "too many learners",
            Self::MemberNotFound => "no such member",
            Self::PeerUrlExists => "peer URL exists",
            Self::Compacted => "compacted",
            Self::FutureRevision => "future revision",
            Self::NotForLearner => "not served by a learner",
            Self::Corrupt => "corrupt",
            Self::AuthNotEnabled => "authentication is off",
            Self::TooLarge => "too large",
            Self::Other(_) => "failed",
        }
    }

    /// Matches whole messages, since some of etcd's contain others.
    pub(super) fn from_message(message: &str) -> Self {
        // Old versions wrap one gRPC error in another, and some paths leak the inner package's own error.
        let message = message.rsplit("desc = ").next().unwrap_or(message).trim();
        let prefixes = ["etcdserver: ", "membership: ", "auth: ", "mvcc: "];
        let reason = prefixes.iter().fold(message, |rest, prefix| rest.strip_prefix(prefix).unwrap_or(rest));
        match reason {
            "unhealthy cluster" => Self::Unhealthy,
            "re-configuration failed due to not enough started members" => Self::NotEnoughStarted,
            "can only promote a learner member which is in sync with leader" => Self::LearnerBehind,
            "can only promote a learner member" => Self::AlreadyVoter,
            "too many learner members in cluster" => Self::TooManyLearners,
            "member not found" | "ID not found" | "ID removed" => Self::MemberNotFound,
            "Peer URLs already exists" | "peerURL exists" => Self::PeerUrlExists,
            "no leader" | "leader changed" => Self::NoLeader,
            "required revision has been compacted" => Self::Compacted,
            "required revision is a future revision" => Self::FutureRevision,
            "rpc not supported for learner" => Self::NotForLearner,
            "corrupt cluster" => Self::Corrupt,
            "authentication is not enabled" => Self::AuthNotEnabled,
            // This message comes from tonic, and ends with the sizes.
            _ if reason.contains("message length too large") => Self::TooLarge,
            "server stopped" | "not capable" => Self::Unreachable(message.to_owned()),
            "context deadline exceeded" => Self::TimedOut,
            _ if reason.starts_with("request timed out") => Self::TimedOut,
            "user name is empty"
            | "user name not found"
            | "user not found"
            | "permission denied"
            | "invalid auth token"
            | "revision of auth store is old"
            | "revision in header is old"
            | "authentication failed, invalid user ID or password" => Self::Auth(reason.to_owned()),
            _ => Self::Other(message.to_owned()),
        }
    }

    /// Explains a broken connection by its innermost cause.
    pub(super) fn from_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        if let Some(ours) = causes().find_map(|cause| cause.downcast_ref::<Self>()) {
            return ours.clone();
        }
        let innermost = causes().last().unwrap_or(error).to_string();
        // In TLS 1.3 the server's verdict on our certificate comes after the handshake, and HTTP/2 keeps only its text.
        match innermost.split_once("received fatal alert: ") {
            Some((_, alert)) => Self::Tls(format!("the server refused the connection with the alert {alert}")),
            None => Self::Unreachable(innermost),
        }
    }

    pub(super) fn malformed(what: &str, cause: impl std::fmt::Display) -> Self {
        Self::Other(format!("etcd's answer is not a valid {what}: {cause}"))
    }
}

impl From<etcd_client::Error> for ApiError {
    fn from(error: etcd_client::Error) -> Self {
        match error {
            etcd_client::Error::GRpcStatus(status) => match std::error::Error::source(&status) {
                Some(cause) => Self::from_transport(cause),
                None => Self::from_message(status.message()),
            },
            etcd_client::Error::TransportError(error) => Self::from_transport(&error),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Error::failed(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_matched_whole() {
        for (message, expected) in [
            ("etcdserver: can only promote a learner member", ApiError::AlreadyVoter),
            ("etcdserver: can only promote a learner member which is in sync with leader", ApiError::LearnerBehind),
            ("etcdserver: mvcc: required revision has been compacted", ApiError::Compacted),
            ("rpc error: code = 14 desc = etcdserver: unhealthy cluster", ApiError::Unhealthy),
            ("etcdserver: request timed out, possibly due to connection lost", ApiError::TimedOut),
            ("etcdserver: rpc not supported for learner", ApiError::NotForLearner),
            ("etcdserver: corrupt cluster", ApiError::Corrupt),
            ("auth: authentication is not enabled", ApiError::AuthNotEnabled),
            ("Error, decoded message length too large: found 9 bytes, the limit is: 4 bytes", ApiError::TooLarge),
            ("auth: permission denied", ApiError::Auth("permission denied".into())),
            ("etcdserver: no leader yet", ApiError::Other("etcdserver: no leader yet".into())),
        ] {
            assert_eq!(ApiError::from_message(message), expected);
        }
    }
}
