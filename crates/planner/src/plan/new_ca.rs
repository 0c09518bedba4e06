//! The CA in a folder on the operator's machine, which a plan makes unless it is there.

use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::Action;
use super::builder::{EtcdHost, PlanBuilder};
use crate::certificate::{Certificate, certificates};

/// The folder that the operator named for a CA.
#[derive(Clone, Debug)]
pub struct NewCa {
    pub folder: PathBuf,
    /// Its certificate, if the folder has one already.
    pub pem: Option<Vec<u8>>,
}

impl NewCa {
    pub(super) fn is(&self, certificate: &Certificate) -> bool {
        let own = self.pem.as_deref().and_then(|pem| certificates(pem).ok()).unwrap_or_default();
        own.iter().any(|der| certificate.chain.first().is_some_and(|other| **der == **other))
    }

    pub(super) fn has_signed(&self, certificate: &Certificate) -> bool {
        self.pem.as_deref().is_some_and(|pem| certificate.chains_to(pem))
    }

    pub(super) fn fingerprint(&self) -> Option<String> {
        self.pem.as_ref().map(|pem| format!("CA {}", hex::encode(Sha256::digest(pem))))
    }

    /// Adds the step that fills the folder. It runs on the operator's machine, and is recorded on the first of `hosts`.
    pub(super) fn prepare(&self, builder: &mut PlanBuilder, hosts: &[EtcdHost], old_cas: Vec<u8>) {
        let Some(first) = hosts.first() else { return };
        builder.stage("On this machine");
        builder
            .step(first.name(), Action::PrepareCa { folder: self.folder.clone(), is_new: self.pem.is_none(), old_cas });
        if self.pem.is_none() {
            let key = self.folder.join("ca.key");
            builder.plan.advice.push(format!("keep {} safe; renewals and joins need it as --ca-key", key.display()));
        }
    }
}
