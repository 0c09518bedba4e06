//! Verifies signatures on the curve P-521, which etcd uses for `auto-tls` and ring does not have.

use std::sync::OnceLock;

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use rustls::SignatureScheme;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id};
use sha2::{Digest, Sha256, Sha384, Sha512};

/// The algorithms of `ring`, with P-521 added.
pub fn added_to(ring: WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    type Algorithm = &'static dyn SignatureVerificationAlgorithm;
    static ALL: OnceLock<WebPkiSupportedAlgorithms> = OnceLock::new();
    *ALL.get_or_init(|| {
        // In TLS 1.2 a scheme names only the hash, and any curve may come with it. TLS 1.3 takes the first of each list.
        let with_p521 = |&(scheme, algorithms): &(SignatureScheme, &'static [Algorithm])| {
            let ours: &[Algorithm] = match scheme {
                SignatureScheme::ECDSA_NISTP256_SHA256 => &[&P521::Sha256],
                SignatureScheme::ECDSA_NISTP384_SHA384 => &[&P521::Sha384],
                _ => &[],
            };
            (scheme, &*[algorithms, ours].concat().leak())
        };
        let mut mapping: Vec<_> = ring.mapping.iter().map(with_p521).collect();
        mapping.push((SignatureScheme::ECDSA_NISTP521_SHA512, &[&P521::Sha512]));
        WebPkiSupportedAlgorithms { mapping: mapping.leak(), ..ring }
    })
}

#[derive(Debug)]
enum P521 {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for P521 {
    fn verify_signature(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let hash = match self {
            Self::Sha256 => Sha256::digest(message).to_vec(),
            Self::Sha384 => Sha384::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        };
        // The crate refuses a hash of less than half the curve's size. Leading zeros leave its value as it is.
        let hash = [vec![0; Sha512::output_size() - hash.len()], hash].concat();
        let verify =
            || VerifyingKey::from_sec1_bytes(public_key)?.verify_prehash(&hash, &Signature::from_der(signature)?);
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self::Sha256 => alg_id::ECDSA_SHA256,
            Self::Sha384 => alg_id::ECDSA_SHA384,
            Self::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}
