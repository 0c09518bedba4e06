//! Issues certificates from the cluster's own CA.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_planner::certificate::{Certificate, certificates, decode, may_sign};
use quorate_planner::plan::Profile;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, SignatureAlgorithm,
};
use rustls::SignatureScheme;
use time::{Duration, OffsetDateTime};
use zeroize::Zeroizing;

use super::signing_key;

/// A host whose clock is behind ours must still accept the certificate.
pub(super) const BACKDATING: Duration = Duration::days(1);

/// A CA's certificate and key, ready to sign.
pub struct Authority {
    issuer: Issuer<'static, Signer>,
    pem: String,
    is_root: bool,
    not_after: OffsetDateTime,
}

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Issued {
    pub certificate: String,
    pub key: Zeroizing<String>,
}

impl fmt::Debug for Issued {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Issued").field("certificate", &self.certificate).finish_non_exhaustive()
    }
}

impl Authority {
    /// Takes the certificate of the bundle `ca_pem` that the key belongs to.
    pub fn new(ca_pem: &[u8], key_pem: &[u8]) -> Result<Self> {
        let key = signing_key(key_pem)?;
        let public_key = key.public_key().map(|der| der.to_vec()).unwrap_or_default();
        let bundle = certificates(ca_pem)?;
        // A renewed CA keeps its key, and the bundle may list it beside the expired one.
        let (der, ca) = bundle
            .iter()
            .filter_map(|der| Some((der, decode(der).ok()?)))
            .filter(|(_, ca)| ca.public_key().raw == public_key)
            .max_by_key(|(_, ca)| ca.validity().not_after)
            .ok_or_else(|| Error::input("the key does not belong to the CA's certificate"))?;
        let unusable = |reason: &str| Error::input(format!("the certificate {} {reason}", ca.subject()));
        if !may_sign(&ca) {
            return Err(unusable("is not a CA's"));
        }
        let not_after = ca.validity().not_after.to_datetime();
        if not_after <= OffsetDateTime::now_utc() {
            return Err(unusable(&format!("expired on {}", not_after.date())));
        }
        // rcgen keeps one value for each attribute, and would name an issuer that does not exist.
        let subject = ca.subject();
        if subject.iter().any(|part| part.iter().count() != 1)
            || !subject.iter_attributes().map(|attribute| attribute.attr_type()).all_unique()
        {
            return Err(unusable("repeats or groups attributes in its subject, so quorate cannot sign with it")
                .hint("issue the host's certificate with the CA's own tools, and run again"));
        }
        let issuer =
            Issuer::from_ca_cert_der(der, Signer::new(key.as_ref(), &ca.public_key().subject_public_key.data)?)
                .map_err(|error| unusable(&format!("cannot sign: {error}")))?;
        Ok(Self { issuer, pem: to_pem(der), is_root: subject == ca.issuer(), not_after })
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    pub fn issue(&self, common_name: &str, names: &[String], profile: Profile) -> Result<Issued> {
        let failed = |error| Error::input(format!("cannot issue a certificate for {common_name}: {error}"));
        let mut request = CertificateParams::new(names.iter().unique().cloned().collect_vec()).map_err(failed)?;
        request.distinguished_name = DistinguishedName::new();
        request.distinguished_name.push(DnType::CommonName, common_name);
        request.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        request.extended_key_usages.extend(profile.is_for_server.then_some(ExtendedKeyUsagePurpose::ServerAuth));
        request.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        let key = KeyPair::generate().map_err(failed)?;
        Ok(Issued { certificate: self.sign(request, &key, profile.days)?, key: Zeroizing::new(key.serialize_pem()) })
    }

    /// Gives the certificate in PEM, followed by this CA's if that is an intermediate.
    pub(super) fn sign(
        &self,
        mut request: CertificateParams,
        key: &impl rcgen::PublicKeyData,
        days: u16,
    ) -> Result<String> {
        let now = OffsetDateTime::now_utc();
        request.not_before = now - BACKDATING;
        request.not_after = self.not_after.min(now + Duration::days(days.into()));
        request.is_ca = IsCa::ExplicitNoCa;
        // rcgen would derive it from the key, which a renewal keeps.
        request.serial_number = Some(rand::random::<[u8; 16]>().to_vec().into());
        let signed = request.signed_by(key, &self.issuer);
        let mut certificate =
            signed.map_err(|error| Error::input(format!("cannot sign a certificate: {error}")))?.pem();
        if !Certificate::parse(certificate.as_bytes())?.chains_to(self.pem.as_bytes()) {
            return Err(Error::failed("the certificate that was issued does not chain to its CA"));
        }
        if !self.is_root {
            certificate.push_str(&self.pem);
        }
        Ok(certificate)
    }
}

/// A new CA's certificate, and the only certificate that it will ever sign: one for 127.0.0.1 with this common name.
/// Both keep rcgen's dates, from 1975 to 4096, so that a host with a wrong clock accepts them.
pub fn single_use(common_name: &str) -> Result<(String, Issued)> {
    let make = || {
        let mut request = CertificateParams::default();
        request.distinguished_name.push(DnType::CommonName, "quorate single-use CA");
        request.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        request.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(request, KeyPair::generate()?)?;

        let mut request = CertificateParams::new(["127.0.0.1".to_owned()])?;
        request.distinguished_name.push(DnType::CommonName, common_name);
        request.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate()?;
        let certificate = request.signed_by(&key, &ca)?.pem();
        Ok((ca.pem(), Issued { certificate, key: Zeroizing::new(key.serialize_pem()) }))
    };
    make().map_err(|error: rcgen::Error| Error::failed(format!("cannot make a certificate: {error}")))
}

pub(super) fn to_pem(der: &[u8]) -> String {
    let lines = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).join("\n");
    format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n")
}

/// Lets rcgen sign with a key that rustls loaded: rcgen itself reads only PKCS#8, and cfssl and OpenSSL write the older forms.
struct Signer {
    signer: Box<dyn rustls::sign::Signer>,
    algorithm: &'static SignatureAlgorithm,
    public_key: Vec<u8>,
}

impl Signer {
    fn new(key: &dyn rustls::sign::SigningKey, public_key: &[u8]) -> Result<Self> {
        [
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
            (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
        ]
        .into_iter()
        .find_map(|(scheme, algorithm)| {
            Some(Self { signer: key.choose_scheme(&[scheme])?, algorithm, public_key: public_key.to_vec() })
        })
        .ok_or_else(|| Error::input("the CA's key is of a kind that cannot sign certificates"))
    }
}

impl rcgen::PublicKeyData for Signer {
    fn der_bytes(&self) -> &[u8] {
        &self.public_key
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl rcgen::SigningKey for Signer {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
