//! The findings that `doctor` reports, with their codes and severities.

use serde::Serialize;

/// One problem, with the evidence for it and the way to fix it.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// `None` if the problem is not on one of the inventory's hosts.
    pub host: Option<String>,
    pub evidence: String,
    #[serde(rename = "cure")]
    pub fix: String,
}

/// Whether a finding makes the cluster unhealthy. A warning does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
}

/// The kind of a finding. Findings of one severity are shown in this order, which puts causes before their effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    NoCluster,
    UnfinishedRestore,
    AccessDenied,
    NotChecked,
    RivalClusters,
    DiskFull,
    SchemeChanged,
    KubeletDown,
    DuplicateManifest,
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
    NotInspected,
    RestartPending,
    GuessingStartScript,
    UnguardedManifest,
    UnguardedTemplate,
    UnsafeStartScript,
    EphemeralData,
    NoDisruptionBudget,
    ExternallyManaged,
    NotAMember,
    NotEnabled,
    Unfinished,
    StaleGateway,
    NearQuota,
    MixedVersions,
    SingleVoter,
    EvenSize,
    TooManyVoters,
    CertificateExpiry,
    SettingsDiffer,
    LowDiskSpace,
    SlowFsync,
    FrequentElections,
    ClockSkew,
    Fragmented,
    StaleBackup,
}

impl Code {
    /// Whether it says that a check could not run, rather than what a check found.
    pub fn is_unchecked(self) -> bool {
        matches!(self, Self::NotChecked | Self::AccessDenied)
    }

    pub fn severity(self) -> Severity {
        match self {
            Self::NoCluster
            | Self::UnfinishedRestore
            | Self::AccessDenied
            | Self::NotChecked
            | Self::RivalClusters
            | Self::DiskFull
            | Self::SchemeChanged
            | Self::KubeletDown
            | Self::DuplicateManifest
            | Self::NoQuorum
            | Self::ClusterIdMismatch
            | Self::DataDivergence
            | Self::MemberListsDisagree
            | Self::CorruptDataDir
            | Self::EmptyDataDir
            | Self::RemovedMember
            | Self::DuplicateMember
            | Self::AddressChanged
            | Self::UnresolvablePeer
            | Self::PeerPortBlocked
            | Self::WrongOwnership
            | Self::FlagEnvConflict
            | Self::ForceNewCluster
            | Self::BadCertificate
            | Self::MemberDown
            | Self::UnstartedMember
            | Self::StuckLearner
            | Self::Alarm
            | Self::GatewayDown => Severity::Error,
            Self::HostUnseen
            | Self::NotInspected
            | Self::RestartPending
            | Self::GuessingStartScript
            | Self::UnguardedManifest
            | Self::UnguardedTemplate
            | Self::UnsafeStartScript
            | Self::EphemeralData
            | Self::NoDisruptionBudget
            | Self::ExternallyManaged
            | Self::NotAMember
            | Self::NotEnabled
            | Self::Unfinished
            | Self::StaleGateway
            | Self::NearQuota
            | Self::MixedVersions
            | Self::SingleVoter
            | Self::EvenSize
            | Self::TooManyVoters
            | Self::CertificateExpiry
            | Self::SettingsDiffer
            | Self::LowDiskSpace
            | Self::SlowFsync
            | Self::FrequentElections
            | Self::ClockSkew
            | Self::Fragmented
            | Self::StaleBackup => Severity::Warning,
        }
    }

    pub fn on(self, host: &str, evidence: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { host: Some(host.to_owned()), ..self.found(evidence, fix) }
    }

    pub fn found(self, evidence: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { code: self, severity: self.severity(), host: None, evidence: evidence.into(), fix: fix.into() }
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
