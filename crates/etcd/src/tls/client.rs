//! Builds the TLS settings for connections to etcd.

use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_planner::certificate::{Certificate, certificates};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore, SignatureScheme};

use super::{Identity, p521, signing_key};

/// The names that a server's certificate has to carry.
#[derive(Debug)]
pub enum Names {
    OneOf(Vec<String>),
    Unchecked,
}

pub fn client_config(identity: &Identity, names: Names) -> Result<ClientConfig> {
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and this TLS runs inside SSH")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let read = |pem: &Option<Vec<u8>>, file| pem.as_deref().map(certificates).transpose().map_err(|e| e.within(file));
    let bundle = read(&identity.ca, "the CA file")?.unwrap_or_default();
    let chain = read(&identity.certificate, "the certificate file")?;

    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle.iter().cloned());
    let pinned = bundle.into_iter().chain(chain.iter().flatten().next().cloned()).collect();
    let verifier =
        Verifier { roots, pinned, names, algorithms: p521::added_to(provider.signature_verification_algorithms) };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::failed)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));

    let (Some(chain), Some(key)) = (chain, &identity.key) else { return Ok(builder.with_no_client_auth()) };
    let pair = CertifiedKey::new(chain, signing_key(key)?);
    // Whatever else is wrong with our certificate is for the server to judge.
    if pair.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(Error::input("the private key does not belong to the certificate"));
    }
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair))))
}

#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    /// The certificates that were read from the host over SSH. A server that holds the key of one needs no other
    /// proof, which is how members with `--auto-tls` or with no CA file are reached.
    pinned: Vec<CertificateDer<'static>>,
    names: Names,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn verify(&self, leaf: &CertificateDer, intermediates: &[CertificateDer], now: UnixTime) -> Result<()> {
        let certificate = Certificate::from_chain(vec![leaf.to_vec()])?;
        if self.pinned.contains(leaf) {
            return Ok(());
        }
        let refused = |reason: String| Error::failed(format!("the certificate {} {reason}", certificate.subject));
        ParsedCertificate::try_from(leaf)
            .and_then(|leaf| {
                verify_server_cert_signed_by_trust_anchor(&leaf, &self.roots, intermediates, now, self.algorithms.all)
            })
            .map_err(|error| refused(explain(error, &certificate)))?;
        match &self.names {
            Names::OneOf(_) if certificate.names.is_empty() => Err(refused("has no subjectAltName".to_owned())),
            Names::OneOf(wanted) if !wanted.iter().any(|name| certificate.covers(name)) => {
                Err(refused(format!("is for {}, not {}", certificate.names.join(", "), wanted.join(" or "))))
            }
            _ => Ok(()),
        }
    }
}

fn explain(error: rustls::Error, certificate: &Certificate) -> String {
    use rustls::CertificateError::{BadSignature, UnknownIssuer};
    match error {
        _ if certificate.not_after < jiff::Timestamp::now() => format!("expired at {}", certificate.not_after),
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => "is not signed by a trusted CA".to_owned(),
        rustls::Error::InvalidCertificate(reason) => format!("is not valid: {reason}"),
        other => format!("is not valid: {other}"),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        _dialled: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.verify(leaf, intermediates, now).map_err(|error| rustls::Error::General(error.message))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
