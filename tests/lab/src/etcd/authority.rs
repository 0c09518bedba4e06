//! A certificate authority for clusters with mutual TLS.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
}

impl Authority {
    pub fn new(name: &str) -> Authority {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate().expect("a key");
        Authority { issuer: CertifiedIssuer::self_signed(parameters, key).expect("a CA certificate") }
    }

    pub fn certificate_pem(&self) -> String {
        self.issuer.pem()
    }

    pub fn key_pem(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    /// A certificate for servers and clients with these names and addresses, and its key, both as PEM.
    pub fn issue(&self, names: &[&str]) -> (String, String) {
        self.issue_with(names, |_| {})
    }

    /// As [`issue`](Self::issue), after `change` has had its way with the request.
    pub fn issue_with(&self, names: &[&str], change: impl FnOnce(&mut CertificateParams)) -> (String, String) {
        let names: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
        let mut parameters = CertificateParams::new(names.clone()).expect("valid names");
        parameters.distinguished_name.push(DnType::CommonName, &names[0]);
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        change(&mut parameters);
        let key = KeyPair::generate().expect("a key");
        (parameters.signed_by(&key, &self.issuer).expect("a certificate").pem(), key.serialize_pem())
    }

    pub(super) fn client_config(&self) -> Arc<ClientConfig> {
        // With authentication on, the JSON gateway refuses a certificate that has a common name.
        let (certificate, key) = self.issue_with(&["observer"], |request| {
            request.distinguished_name = DistinguishedName::new();
            request.distinguished_name.push(DnType::OrganizationName, "observer");
        });
        let certificate = CertificateDer::from_pem_slice(certificate.as_bytes()).expect("our own PEM");
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).expect("our own PEM");
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).expect("our own CA");
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, as do these etcd releases")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.expect("ring has them");
        let config = builder.with_root_certificates(roots).with_client_auth_cert(vec![certificate], key);
        Arc::new(config.expect("a matching key"))
    }
}
