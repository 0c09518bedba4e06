//! Issues a new member's certificate under the cluster's own CA. The CA's key stays in memory.

use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_planner::plan::{Issue, KeySource};
use zeroize::Zeroizing;

use super::STAGING;
use super::context::StepContext;
use crate::tls::Authority;

pub async fn issue(context: &StepContext<'_>, issue: &Issue) -> Result<()> {
    let ca_key = Zeroizing::new(match &issue.ca_key {
        KeySource::Local(path) => {
            std::fs::read(path).map_err(|cause| Error::failed(format!("cannot read {}: {cause}", path.display())))?
        }
        KeySource::Host { host, path } => context
            .remote_of(host)?
            .file(Some(path))
            .await?
            .ok_or_else(|| Error::failed(format!("{path} on {host} is gone")))?,
    });
    let (remote, service) = (context.remote()?, context.service()?);
    // A certificate may already be at a path that the settings did not name yet, from the operator or from an earlier
    // run.
    if remote.file(issue.files.certificate.as_deref()).await?.is_some() {
        return Ok(());
    }
    let issued = Authority::new(&issue.ca_pem, &ca_key)?.issue(&issue.common_name, &issue.names, issue.profile)?;
    let has_ca = remote.file(issue.files.ca.as_deref()).await?.is_some();
    // The certificate goes last, since its presence says that the rest is there.
    let files = [
        (issue.files.ca.as_ref().filter(|_| !has_ca), issue.ca_pem.as_slice(), "644"),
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
    Ok(())
}
