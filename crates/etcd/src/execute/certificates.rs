//! Issues and renews certificates, and changes CA files. A CA's key is used in memory, on the operator's machine.

use std::path::Path;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_planner::certificate::Certificate;
use quorate_planner::plan::{Issue, KeySource, Renewal};
use quorate_planner::service::FileEdit;
use zeroize::Zeroizing;

use super::context::StepContext;
use super::{STAGING, service};
use crate::tls::{Authority, Issued, ca_folder};

async fn authority(context: &StepContext<'_>, ca_pem: &[u8], ca_key: &KeySource) -> Result<Authority> {
    let key = Zeroizing::new(match ca_key {
        KeySource::Folder(folder) => return ca_folder::authority(folder),
        KeySource::Local(path) => quorate_inventory::text::read_bytes(path)?,
        KeySource::Host { host, path } => context
            .remote_of(host)?
            .file(Some(path))
            .await?
            .ok_or_else(|| Error::failed(format!("{ca_key} is gone")))?,
    });
    Authority::new(ca_pem, &key)
}

pub async fn issue(context: &StepContext<'_>, issue: &Issue) -> Result<()> {
    let (remote, service) = (context.remote()?, context.service()?);
    // A certificate may already be at a path that the settings did not name yet, from the operator or from an earlier
    // run. With a new CA, only one of that CA will do.
    let is_new_ca = matches!(issue.ca_key, KeySource::Folder(_));
    if !is_new_ca && remote.file(issue.files.certificate.as_deref()).await?.is_some() {
        return Ok(());
    }
    let authority = authority(context, &issue.ca_pem, &issue.ca_key).await?;
    let issued = authority.issue(&issue.common_name, &issue.names, issue.profile)?;
    let has_ca = !is_new_ca && remote.file(issue.files.ca.as_deref()).await?.is_some();
    let ca_pem = if is_new_ca { authority.pem().as_bytes() } else { &issue.ca_pem };
    // The certificate goes last, since its presence says that the rest is there.
    let files = [
        (issue.files.ca.as_ref().filter(|_| !has_ca), ca_pem, "644"),
        (issue.files.key.as_ref(), issued.key.as_bytes(), "600"),
        (issue.files.certificate.as_ref(), issued.certificate.as_bytes(), "644"),
    ];
    for (path, content, mode) in files {
        let Some(path) = path else { continue };
        let values = [
            ("path", &**path),
            ("mode", mode),
            ("user", &service.user),
            ("group", &service.group),
            ("stamp", &super::context::stamp()),
        ];
        context
            .change_on(
                remote,
                &Script::new().set_all(&values).code(STAGING).code(include_str!("install.sh")).finish(),
                content,
            )
            .await?;
    }
    remote.forget_files().await;
    Ok(())
}

pub async fn renew(context: &StepContext<'_>, renewal: &Renewal) -> Result<()> {
    let Renewal { path, new_key, days, ca_pem, ca_key } = renewal;
    let (authority, text) = (authority(context, ca_pem, ca_key).await?, read(context, path).await?);
    let old = Certificate::parse(text.as_bytes()).map_err(|error| error.within(path))?;
    let files = match new_key {
        // One file may hold the key too.
        None => {
            authority.renew(&old, *days).map(|certificate| vec![(path, certificate + &without_certificates(&text))])
        }
        Some(key_path) => {
            authority.renew_with_new_key(&old, *days).map(|Issued { certificate, key }| match key_path == path {
                true => vec![(path, certificate + &key)],
                // The certificate goes last, since a rerun judges by it.
                false => vec![(key_path, key.to_string()), (path, certificate)],
            })
        }
    };
    replace(context, files.map_err(|error| error.within(path))?).await?;
    // A member that is not restarted is checked with the new certificate too.
    context.run.clients.lock().await.remove(&context.step.host);
    Ok(())
}

pub async fn trust(context: &StepContext<'_>, path: &String, folder: &Path) -> Result<()> {
    let (authority, old) = (ca_folder::authority(folder)?, read(context, path).await?);
    let new = Certificate::parse_bundle(authority.pem().as_bytes())?;
    if Certificate::parse_bundle(old.as_bytes())?.iter().any(|ca| new.contains(ca)) {
        return Ok(());
    }
    // The old CA stays first, since kubeadm pairs the first with the key beside the file.
    replace(context, vec![(path, format!("{}\n{}", old.trim_end(), authority.pem()))]).await
}

pub async fn drop_old_ca(context: &StepContext<'_>, path: &String, key: Option<&String>, folder: &Path) -> Result<()> {
    let new_key = String::from_utf8_lossy(&ca_folder::key(folder)?).into_owned();
    let files =
        key.map(|key| (key, new_key)).into_iter().chain([(path, ca_folder::authority(folder)?.pem().to_owned())]);
    replace(context, files.collect()).await
}

pub async fn restore_files(context: &StepContext<'_>) -> Result<()> {
    let replaced = context.run.replaced_files.lock().await.remove(&context.step.host).unwrap_or_default();
    service::edit(context, &replaced.iter().rev().map(FileEdit::reversed).collect_vec()).await
}

async fn read(context: &StepContext<'_>, path: &str) -> Result<String> {
    let bytes = context.remote()?.file(Some(path)).await?.ok_or_else(|| Error::failed(format!("{path} is gone")))?;
    String::from_utf8(bytes).map_err(|_| Error::failed(format!("{path} is not text")))
}

/// Each file keeps its owner and mode.
async fn replace(context: &StepContext<'_>, files: Vec<(&String, String)>) -> Result<()> {
    let mut edits = Vec::new();
    for (path, content) in files {
        edits.push(FileEdit::new(path, Some(read(context, path).await?), Some(content)));
    }
    context.run.replaced_files.lock().await.entry(context.step.host.clone()).or_default().extend(edits.clone());
    service::edit(context, &edits).await
}

/// The other PEM blocks of a file.
fn without_certificates(pem: &str) -> String {
    let blocks = pem.split("-----BEGIN ").skip(1).filter(|block| !block.starts_with("CERTIFICATE-"));
    blocks.map(|block| format!("-----BEGIN {block}")).join("")
}
