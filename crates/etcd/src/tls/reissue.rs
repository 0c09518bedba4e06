//! Issues a certificate again, with the subject, names and usages of the old one.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_planner::certificate::{Certificate, decode};
use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose as Extended, KeyPair,
    KeyUsagePurpose as Usage, SanType, SubjectPublicKeyInfo,
};
use x509_parser::prelude::{GeneralName, X509Certificate};
use zeroize::Zeroizing;

use super::authority::to_pem;
use super::{Authority, Issued};

impl Authority {
    /// For the old certificate's own key.
    pub fn renew(&self, old: &Certificate, days: u16) -> Result<String> {
        let leaf = decode(old.chain.first().map_or(&[], Vec::as_slice))?;
        let key = SubjectPublicKeyInfo::from_der(leaf.public_key().raw).map_err(|_| unsupported("its kind of key"))?;
        let mut pem = self.sign(request_like(&leaf)?, &key, days)?;
        // An intermediate CA may need others above it.
        pem.extend(old.chain.iter().skip(1).map(|der| to_pem(der)).filter(|above| above != self.pem()));
        Ok(pem)
    }

    pub fn renew_with_new_key(&self, old: &Certificate, days: u16) -> Result<Issued> {
        let mut request = request_like(&decode(old.chain.first().map_or(&[], Vec::as_slice))?)?;
        // Only an RSA key can encipher.
        request.key_usages = vec![Usage::DigitalSignature];
        let key = KeyPair::generate().map_err(Error::failed)?;
        Ok(Issued { certificate: self.sign(request, &key, days)?, key: Zeroizing::new(key.serialize_pem()) })
    }
}

fn unsupported(what: &str) -> Error {
    Error::input(format!("quorate cannot copy {what}")).hint("issue it with the CA's own tools")
}

fn request_like(old: &X509Certificate) -> Result<CertificateParams> {
    let mut request = CertificateParams::default();
    request.distinguished_name = DistinguishedName::new();
    // rcgen keeps one value for each attribute, and Kubernetes reads every organisation as a group.
    if !old.subject().iter_attributes().map(|attribute| attribute.attr_type()).all_unique() {
        return Err(unsupported("a subject that repeats an attribute"));
    }
    for attribute in old.subject().iter_attributes() {
        let (oid, value) =
            attribute.attr_type().iter().zip(attribute.as_str().ok()).ok_or_else(|| unsupported("its subject"))?;
        request.distinguished_name.push(DnType::from_oid(&oid.collect_vec()), value);
    }
    let names = old.subject_alternative_name().map_err(|_| unsupported("its names"))?;
    request.subject_alt_names = names.iter().flat_map(|names| &names.value.general_names).map(name).try_collect()?;
    if let Some(usage) = old.key_usage().map_err(|_| unsupported("its key usage"))?.map(|usage| usage.value) {
        let usages = [
            (usage.digital_signature(), Usage::DigitalSignature),
            (usage.non_repudiation(), Usage::ContentCommitment),
            (usage.key_encipherment(), Usage::KeyEncipherment),
            (usage.data_encipherment(), Usage::DataEncipherment),
            (usage.key_agreement(), Usage::KeyAgreement),
        ];
        request.key_usages = usages.into_iter().filter_map(|(has, usage)| has.then_some(usage)).collect();
    }
    if let Some(usage) = old.extended_key_usage().map_err(|_| unsupported("its key usage"))?.map(|usage| usage.value) {
        let usages = [
            (usage.any, Extended::Any),
            (usage.server_auth, Extended::ServerAuth),
            (usage.client_auth, Extended::ClientAuth),
            (usage.code_signing, Extended::CodeSigning),
            (usage.email_protection, Extended::EmailProtection),
            (usage.time_stamping, Extended::TimeStamping),
            (usage.ocsp_signing, Extended::OcspSigning),
        ];
        let others = usage.other.iter().filter_map(|oid| Some(Extended::Other(oid.iter()?.collect())));
        request.extended_key_usages =
            usages.into_iter().filter_map(|(has, usage)| has.then_some(usage)).chain(others).collect();
    }
    Ok(request)
}

fn name(name: &GeneralName) -> Result<SanType> {
    let copied = match *name {
        GeneralName::DNSName(name) => name.try_into().ok().map(SanType::DnsName),
        GeneralName::RFC822Name(name) => name.try_into().ok().map(SanType::Rfc822Name),
        GeneralName::URI(name) => name.try_into().ok().map(SanType::URI),
        GeneralName::IPAddress(bytes) => {
            let (v4, v6) = (<[u8; 4]>::try_from(bytes), <[u8; 16]>::try_from(bytes));
            v4.map(Into::into).or(v6.map(Into::into)).ok().map(SanType::IpAddress)
        }
        _ => None,
    };
    copied.ok_or_else(|| unsupported(&format!("the name {name}")))
}
