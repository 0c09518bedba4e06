//! A CA in a folder on the operator's machine: `ca.crt` and `ca.key`, and beside them the files for clients.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use quorate_base::error::{Error, Result};
use quorate_inventory::text::read_bytes;
use quorate_planner::plan::{NewCa, Profile};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair, KeyUsagePurpose};
use time::{Duration, OffsetDateTime};
use zeroize::Zeroizing;

use super::Authority;
use super::authority::BACKDATING;

const LIFETIME: Duration = Duration::days(3650);

/// Checks what the folder holds. It need not exist.
pub fn open(folder: &Path) -> Result<NewCa> {
    let pem = match (folder.join("ca.crt").exists(), folder.join("ca.key").exists()) {
        (true, _) => Some(authority(folder)?.pem().into()),
        (false, true) => return Err(Error::input("it has ca.key, but no ca.crt").within(folder.display())),
        (false, false) if folder.is_file() => return Err(Error::input("it is no folder").within(folder.display())),
        (false, false) => None,
    };
    Ok(NewCa { folder: folder.to_owned(), pem })
}

pub fn authority(folder: &Path) -> Result<Authority> {
    Authority::new(&read_bytes(&folder.join("ca.crt"))?, &key(folder)?).map_err(|error| error.within(folder.display()))
}

pub fn key(folder: &Path) -> Result<Zeroizing<Vec<u8>>> {
    read_bytes(&folder.join("ca.key")).map(Zeroizing::new)
}

/// Writes what the folder lacks. With `old_cas` it also writes `bundle.crt`, which has those and the new CA.
pub fn prepare(folder: &Path, old_cas: &[u8]) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map_err(|cause| Error::failed(cause).within(folder.display()))?;
    if open(folder)?.pem.is_none() {
        let (certificate, key) = new_ca().map_err(|error| Error::failed(format!("cannot make a CA: {error}")))?;
        write(folder, "ca.key", key.as_bytes())?;
        write(folder, "ca.crt", certificate.as_bytes())?;
    }
    let authority = authority(folder)?;
    if !folder.join("client.crt").exists() && !folder.join("client.key").exists() {
        let client = authority.issue("etcd-client", &[], Profile { is_for_server: false, ..Profile::MEMBER })?;
        write(folder, "client.key", client.key.as_bytes())?;
        write(folder, "client.crt", client.certificate.as_bytes())?;
    }
    if old_cas.is_empty() {
        Ok(())
    } else {
        write(folder, "bundle.crt", &[old_cas, b"\n", authority.pem().as_bytes()].concat())
    }
}

fn new_ca() -> Result<(String, Zeroizing<String>), rcgen::Error> {
    let (mut request, now) = (CertificateParams::default(), OffsetDateTime::now_utc());
    request.distinguished_name = DistinguishedName::new();
    // During a rotation one file holds two CAs, and people tell them apart by name.
    request.distinguished_name.push(DnType::CommonName, format!("etcd CA {:.0}", jiff::Timestamp::now()));
    (request.not_before, request.not_after) = (now - BACKDATING, now + LIFETIME);
    request.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    request.key_usages =
        vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign, KeyUsagePurpose::DigitalSignature];
    let key = KeyPair::generate()?;
    Ok((request.self_signed(&key)?.pem(), Zeroizing::new(key.serialize_pem())))
}

/// The file has mode 0600, and is on the disk before any host depends on it.
fn write(folder: &Path, name: &str, content: &[u8]) -> Result<()> {
    let written = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.persist(folder.join(name))?.sync_all()?;
        std::fs::File::open(folder)?.sync_all()
    };
    written().map_err(|cause| Error::failed(format!("cannot write {}: {cause}", folder.join(name).display())))
}
