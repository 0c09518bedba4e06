//! What `doctor` reports.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub host: Option<String>,
    pub evidence: String,
    pub cure: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
}

/// In the order in which they are shown: causes before their effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    NoCluster,
    UnfinishedRestore,
    AccessDenied,
    RivalClusters,
    NoQuorum,
    ClusterIdMismatch,
    DataDivergence,
    MemberListsDisagree,
    CorruptDataDir,
    EmptyDataDir,
    RemovedMember,
    DuplicateMember,
    AddressChanged,
    UnresolvablePeer,
    PeerPortBlocked,
    WrongOwnership,
    FlagEnvConflict,
    ForceNewCluster,
    BadCertificate,
    MemberDown,
    UnstartedMember,
    StuckLearner,
    Alarm,
    GatewayDown,
    HostUnseen,
    GuessingStartScript,
    NotAMember,
    NotEnabled,
    Unfinished,
    StaleGateway,
    NearQuota,
    MixedVersions,
    EvenSize,
    TooManyVoters,
    CertificateExpiry,
}

impl Code {
    pub fn severity(self) -> Severity {
        if self < Self::HostUnseen { Severity::Error } else { Severity::Warning }
    }

    pub fn on(self, host: &str, evidence: impl Into<String>, cure: impl Into<String>) -> Finding {
        Finding { host: Some(host.to_owned()), ..self.found(evidence, cure) }
    }

    pub fn found(self, evidence: impl Into<String>, cure: impl Into<String>) -> Finding {
        Finding { code: self, severity: self.severity(), host: None, evidence: evidence.into(), cure: cure.into() }
    }
}

impl Finding {
    pub fn warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }
}

pub fn is_healthy(findings: &[Finding]) -> bool {
    findings.iter().all(|finding| finding.severity == Severity::Warning)
}
