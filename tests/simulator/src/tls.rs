//! Models which CAs a host trusts, and which of them signed its certificate.

use std::sync::LazyLock;

use quorate_planner::certificate::Certificate;
use quorate_planner::observation::{CaFile, CertificateInUse, Signer, UpkeepFacts};
use quorate_planner::plan::{Action, KeySource, NewCa};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};

const OLD: usize = 0;
const NEW: usize = 1;

/// The old CA and the new one, in PEM, each with a certificate that it signed.
static AUTHORITIES: LazyLock<[(String, Certificate); 2]> = LazyLock::new(|| {
    ["old", "new"].map(|name| {
        let request = |name: &str| {
            let mut request = CertificateParams::new(["etcd.test".to_owned()]).unwrap();
            request.distinguished_name.push(DnType::CommonName, name);
            (request.not_before, request.not_after) = (date_time_ymd(1970, 1, 1), date_time_ymd(1972, 1, 1));
            request
        };
        let mut authority = request(name);
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let leaf = request("member").signed_by(&KeyPair::generate().unwrap(), &ca).unwrap();
        (ca.pem(), Certificate::parse(leaf.pem().as_bytes()).unwrap())
    })
});

/// A host's CA file and certificate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tls {
    trusts: [bool; 2],
    signer: usize,
}

impl Tls {
    pub const BEFORE_ROTATION: Self = Self { trusts: [true, false], signer: OLD };
    pub const TRUSTING_BOTH: Self = Self { trusts: [true, true], signer: OLD };

    pub fn new_ca() -> NewCa {
        NewCa { folder: "new-ca".into(), pem: Some(AUTHORITIES[NEW].0.clone().into()) }
    }

    pub fn works_with(self, other: Self) -> bool {
        self.trusts[other.signer] && other.trusts[self.signer]
    }

    pub fn apply(&mut self, action: &Action) {
        match action {
            Action::TrustCa { .. } => self.trusts[NEW] = true,
            Action::DropOldCa { .. } => self.trusts = [false, true],
            Action::Renew(renewal) if matches!(renewal.ca_key, KeySource::Folder(_)) => self.signer = NEW,
            _ => {}
        }
    }

    pub fn facts(self) -> UpkeepFacts {
        let trusted = AUTHORITIES.iter().zip(self.trusts).filter(|(_, is_trusted)| *is_trusted);
        let (ca, certificate) = AUTHORITIES[self.signer].clone();
        UpkeepFacts {
            certificates: vec![CertificateInUse {
                uses: vec!["server", "peer"],
                path: "/etc/etcd/member.crt".to_owned(),
                key: Some("/etc/etcd/member.key".to_owned()),
                parsed: Ok(certificate),
            }],
            ca_files: vec![CaFile {
                uses: vec!["CA of peers"],
                path: "/etc/etcd/ca.crt".to_owned(),
                pem: trusted.flat_map(|((pem, _), _)| pem.bytes()).collect(),
                key: None,
            }],
            signers: vec![Ok(Signer { pem: ca.into(), key: Some("/etc/etcd/ca.key".to_owned()) })],
            ..UpkeepFacts::default()
        }
    }
}
