//! Reads every certificate and CA file that belongs to a host's etcd, and finds the keys that could renew them.

use std::path::Path;

use quorate_base::error::{Error, Result};
use quorate_planner::certificate::Certificate;
use quorate_planner::endpoints::{Endpoints, TlsFiles};
use quorate_planner::observation::{CaFile, CertificateInUse, HostFacts, Signer, UpkeepFacts};
use zeroize::Zeroizing;

use crate::hosts::HostConnection;
use crate::tls::Authority;

pub async fn read(remote: &HostConnection, facts: &mut HostFacts, ca_key: Option<&Path>) -> Result<()> {
    let endpoints = Endpoints::configured(&facts.service);
    let mut own = vec![("server", endpoints.client_files.clone()), ("peer", endpoints.peer_files.clone())];
    own.extend(endpoints.peer_client_files.clone().map(|files| ("peer client", files)));
    let upkeep = &mut facts.upkeep;
    for (used_as, files) in own {
        add_certificate(remote, upkeep, used_as, files, true).await?;
    }
    for (used_as, files) in clients(remote, &endpoints) {
        add_certificate(remote, upkeep, used_as, files, false).await?;
    }
    for (used_as, path) in [("CA of clients", &endpoints.client_files.ca), ("CA of peers", &endpoints.peer_files.ca)] {
        let (Some(path), Some(pem)) = (path, remote.file(path.as_deref()).await?) else { continue };
        match upkeep.ca_files.iter_mut().find(|file| file.path == *path) {
            Some(known) => known.uses.push(used_as),
            None => upkeep.ca_files.push(CaFile { uses: vec![used_as], path: path.clone(), pem, key: None }),
        }
    }
    find_signers(remote, upkeep, ca_key).await
}

/// The certificates with which programs on the host itself reach etcd.
fn clients(remote: &HostConnection, endpoints: &Endpoints) -> Vec<(&'static str, TlsFiles)> {
    let given = &remote.variables.client;
    let given = TlsFiles { ca: None, certificate: given.cert_file.clone(), key: given.key_file.clone() };
    let mut found = vec![("quorate", given), ("etcdctl", endpoints.admin_files.clone())];
    let server = endpoints.client_files.certificate.as_deref().unwrap_or_default();
    if let Some(pki) = server.strip_suffix("/etcd/server.crt") {
        let pair = |name: &str| TlsFiles {
            ca: None,
            certificate: Some(format!("{pki}/{name}.crt")),
            key: Some(format!("{pki}/{name}.key")),
        };
        found.extend([("kubeadm", pair("etcd/healthcheck-client")), ("API server", pair("apiserver-etcd-client"))]);
    }
    found
}

async fn add_certificate(
    remote: &HostConnection,
    upkeep: &mut UpkeepFacts,
    used_as: &'static str,
    TlsFiles { certificate, key, .. }: TlsFiles,
    is_needed: bool,
) -> Result<()> {
    let Some(path) = certificate else { return Ok(()) };
    if let Some(known) = upkeep.certificates.iter_mut().find(|file| file.path == path) {
        known.uses.push(used_as);
        return Ok(());
    }
    let parsed = match remote.file(Some(&path)).await? {
        Some(pem) => Certificate::parse(&pem),
        None if is_needed => Err(Error::input("the file is missing")),
        None => return Ok(()),
    };
    upkeep.certificates.push(CertificateInUse { uses: vec![used_as], path, key, parsed });
    Ok(())
}

async fn find_signers(remote: &HostConnection, upkeep: &mut UpkeepFacts, ca_key: Option<&Path>) -> Result<()> {
    // The key may be that of an intermediate CA, which only follows the certificates that it signed.
    let mut known: Vec<u8> = Vec::new();
    let paths = upkeep.ca_files.iter().map(|file| &file.path).chain(upkeep.certificates.iter().map(|file| &file.path));
    for path in paths {
        known.extend(remote.file(Some(path)).await?.into_iter().flatten().chain([b'\n']));
    }
    let signer = |key_pem: &[u8], key: Option<String>, name: String| match Authority::new(&known, key_pem) {
        Ok(authority) => Ok(Signer { pem: authority.pem().into(), key }),
        Err(error) => Err(format!("{name}: {}", error.message)),
    };
    if let Some(path) = ca_key.filter(|_| !known.is_empty()) {
        let key = Zeroizing::new(quorate_inventory::text::read_bytes(path)?);
        upkeep.signers.push(signer(&key, None, path.display().to_string()));
    }
    for file in &mut upkeep.ca_files {
        let stem = file.path.rsplit_once('.').map_or(&*file.path, |(stem, _)| stem);
        for path in [format!("{stem}-key.pem"), format!("{stem}.key")] {
            let Some(key) = remote.file(Some(&path)).await?.map(Zeroizing::new) else { continue };
            upkeep.signers.push(signer(&key, Some(path.clone()), format!("{path} on {}", remote.name)));
            file.key = Some(path);
        }
    }
    Ok(())
}
