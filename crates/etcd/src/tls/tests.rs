//! Tests against certificates that OpenSSL makes.

use std::fs;
use std::path::Path;
use std::process::Command;

use quorate_planner::certificate::Certificate;

use super::authority::Issued;
use super::*;

/// The encoding of a private key.
#[derive(Clone, Copy, Debug)]
pub enum KeyForm {
    Pkcs1,
    Pkcs8,
    Sec1,
}

/// A CA that OpenSSL made.
pub struct Ca {
    pub certificate: String,
    key: String,
}

fn openssl(directory: &Path, arguments: &str) {
    let output = Command::new("openssl").args(arguments.split(' ')).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

impl Ca {
    pub fn new(form: KeyForm) -> Self {
        Self::make(form, &format!("/O=Tests/CN={form:?}"), None)
    }

    fn make(form: KeyForm, subject: &str, parent: Option<&Self>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path();
        openssl(
            directory,
            match form {
                KeyForm::Pkcs1 => "genrsa -traditional -out key 2048",
                KeyForm::Pkcs8 => "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out key",
                KeyForm::Sec1 => "ecparam -genkey -name prime256v1 -out key",
            },
        );
        let mut request = format!("req -x509 -new -key key -days 30 -subj {subject} -out certificate");
        if let Some(parent) = parent {
            fs::write(directory.join("parent"), format!("{}{}", parent.certificate, parent.key)).unwrap();
            request += " -CA parent -CAkey parent";
        }
        openssl(directory, &request);
        let [certificate, key] = ["certificate", "key"].map(|name| fs::read_to_string(directory.join(name)).unwrap());
        Self { certificate, key }
    }

    pub fn authority(&self) -> Authority {
        Authority::new(self.certificate.as_bytes(), self.key.as_bytes()).unwrap()
    }

    pub fn identity(&self, common_name: &str, names: &[&str]) -> Identity {
        let names: Vec<_> = names.iter().copied().map(str::to_owned).collect();
        let Issued { certificate, key } =
            self.authority().issue(common_name, &names, quorate_planner::plan::Profile::MEMBER).unwrap();
        Identity {
            ca: Some(self.certificate.clone().into()),
            certificate: Some(certificate.into()),
            key: Some(key.as_bytes().into()),
        }
    }

    fn leaf(&self, names: &[&str]) -> Certificate {
        Certificate::parse(&self.identity("leaf", names).certificate.unwrap()).unwrap()
    }
}

#[test]
fn a_ca_signs_with_a_key_in_any_form_and_is_not_outlived() {
    for form in [KeyForm::Pkcs1, KeyForm::Pkcs8, KeyForm::Sec1] {
        let (ca, namesake) = (Ca::new(form), Ca::new(form));
        let leaf = ca.leaf(&["a.test"]);
        assert_eq!(leaf.not_after, Certificate::parse(ca.certificate.as_bytes()).unwrap().not_after);
        assert!(leaf.usable_as_client && leaf.chains_to(ca.certificate.as_bytes()));
        assert!(!leaf.chains_to(namesake.certificate.as_bytes()));

        let bundle = format!("{}{}", namesake.certificate, ca.certificate);
        assert!(leaf.chains_to(bundle.as_bytes()));
        assert!(Authority::new(bundle.as_bytes(), ca.key.as_bytes()).is_ok());
        let mismatch = Authority::new(ca.certificate.as_bytes(), namesake.key.as_bytes()).err().unwrap();
        assert_eq!(mismatch.message, "the key does not belong to the CA's certificate");
    }
}

#[test]
fn an_intermediate_travels_with_what_it_signs() {
    let root = Ca::new(KeyForm::Sec1);
    let intermediate = Ca::make(KeyForm::Pkcs8, "/CN=intermediate", Some(&root));
    let mut leaf = intermediate.leaf(&[]);
    assert!(leaf.chains_to(root.certificate.as_bytes()));
    leaf.chain.truncate(1);
    assert!(!leaf.chains_to(root.certificate.as_bytes()));
    assert!(leaf.chains_to(intermediate.certificate.as_bytes()));
}

#[test]
fn dates_count_along_the_whole_chain() {
    let days = |days: i64| jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days);
    let root = Ca::new(KeyForm::Sec1);
    let leaf = root.leaf(&[]);
    let explained = |ca: &str, now| leaf.out_of_date(Some(ca.as_bytes()), now).map(|fault| fault.explain("a.pem"));
    assert_eq!(explained(&root.certificate, days(1)), None);
    assert!(explained(&root.certificate, days(-2)).unwrap().starts_with("a.pem is not valid until"));
    assert!(explained(&root.certificate, days(31)).unwrap().starts_with("a.pem expired at"));

    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("key"), &root.key).unwrap();
    openssl(directory.path(), "req -x509 -new -key key -days 2 -subj /O=Tests/CN=Sec1 -out short");
    let short = fs::read_to_string(directory.path().join("short")).unwrap();
    let expired = explained(&short, days(3)).unwrap();
    assert!(expired.starts_with("the CA certificate O=Tests, CN=Sec1, which a.pem depends on, expired"), "{expired}");
    assert_eq!(explained(&(short + &root.certificate), days(3)), None, "the renewed CA is in the bundle too");
}

#[test]
fn names_match_as_a_client_matches_them() {
    let leaf = Ca::new(KeyForm::Sec1).leaf(&["Control-01", "*.node.test", "10.0.0.1", "fd00::1"]);
    assert_eq!(leaf.names, ["Control-01", "*.node.test", "10.0.0.1", "fd00::1"]);
    for host in ["control-01", "a.node.test.", "10.0.0.1", "fd00:0::1"] {
        assert!(leaf.covers(host), "{host}");
    }
    for host in ["leaf", "control-011", "node.test", "a.b.node.test", "10.0.0.11", ""] {
        assert!(!leaf.covers(host), "{host}");
    }
}

#[test]
fn what_cannot_be_used_is_explained_without_the_key() {
    let ca = Ca::new(KeyForm::Sec1);
    let identity = ca.identity("leaf", &[]);
    let (certificate, key) = (identity.certificate.clone().unwrap(), identity.key.clone().unwrap());
    let refusal = |certificate: &[u8], key: &[u8]| Authority::new(certificate, key).err().unwrap().message;
    assert_eq!(refusal(&certificate, &key), "the certificate CN=leaf is not a CA's");
    assert_eq!(refusal(&key, &key), "no PEM certificate found");
    assert_eq!(refusal(&key[..100], &key), "a PEM block is cut short or is not base64");
    assert_eq!(refusal(&certificate, &key[..100]), "no PEM private key found");
    assert_eq!(refusal(&certificate, b"-----BEGIN ENCRYPTED PRIVATE KEY-----"), "the private key is encrypted");
    assert_eq!(format!("{identity:?}"), "Identity { has_ca: true, has_certificate: true, has_key: true }");

    let repeating = Ca::make(KeyForm::Sec1, "/DC=test/DC=corp/CN=ca", None);
    assert!(refusal(repeating.certificate.as_bytes(), repeating.key.as_bytes()).contains("repeats"));

    // Current OpenSSL no longer writes version 1.
    let mut der = ca.leaf(&[]).chain.remove(0);
    let version = memchr::memmem::find(&der, &[0xa0, 3, 2, 1, 2]).unwrap() + 4;
    der[version] = 0;
    assert!(Certificate::from_chain(vec![der]).unwrap_err().message.contains("is X.509 version 1"));
}
