//! Puts a release's programs or its image on a host, and switches between versions of them.

use std::collections::BTreeMap;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;
use quorate_base::script::Script;
use quorate_planner::plan::{Program, ProgramSource};
use quorate_planner::service::GO_ARCH;
use quorate_planner::version::Version;

use super::STAGING;
use super::context::StepContext;
use super::upload;
use crate::{release, snapshot_file};

fn script(version: Version, call: &str) -> String {
    Script::new()
        .set("version", version.to_string())
        .code(STAGING)
        .code(include_str!("programs.sh"))
        .code(call)
        .finish()
}

pub async fn upload(context: &StepContext<'_>, programs: &BTreeMap<String, Program>, version: Version) -> Result<()> {
    for (path, Program { file, sha256 }) in programs {
        let size = std::fs::metadata(file).map_err(|cause| Error::failed(cause).within(file.display()))?.len();
        upload::verified(context, &script(version, &format!("receive {}", quote(path))), file, sha256).await?;
        context.change(&script(version, &format!("keep {} {size}", quote(path)))).await?;
    }
    let uploaded = format!("{}.quorate-{version}", context.service()?.binary);
    let said = context
        .remote()?
        .run(&format!("{GO_ARCH}ETCD_UNSUPPORTED_ARCH=$(go_arch {0}) {0} --version", quote(&uploaded)))
        .await
        .map_err(|error| error.within("the new etcd does not run there"))?;
    check_version(&uploaded, &said, version)
}

pub async fn install(context: &StepContext<'_>, source: &ProgramSource, version: Version, user: &str) -> Result<()> {
    let service = context.service()?;
    let paths = match source {
        ProgramSource::Release(programs) => {
            upload(context, programs, version).await.map(|()| programs.keys().cloned().collect())
        }
        ProgramSource::Member(host) => copy_from(context, host, version).await,
    }?;
    context.change(&script(version, &format!("make_user {} {}", quote(user), quote(&service.data_dir())))).await?;
    switch(context, &paths, version, "replaced").await
}

/// Copies the programs that a member has, and gives their paths on this host.
async fn copy_from(context: &StepContext<'_>, host: &str, version: Version) -> Result<Vec<String>> {
    let (member, theirs) = (context.remote_of(host)?, &context.facts_of(host)?.service);
    let (scratch, mut programs) = (snapshot_file::scratch()?, BTreeMap::new());
    for name in release::PROGRAMS {
        let find = r#"[ -f "$path" ] || path=$(command -v "$name") || exit 0; cat -- "$path""#;
        let send = Script::new().set("path", theirs.beside_binary(name)).set("name", name).code(find).finish();
        let file = scratch.path().join(name);
        let copy = tokio::fs::File::create(&file).await.map_err(Error::failed)?;
        member.login()?.shell.download(&send, copy).await.map_err(|error| error.within(host))?;
        if file.metadata().is_ok_and(|copied| copied.len() > 0) {
            programs.insert(context.service()?.beside_binary(name), release::hashed(file).map_err(Error::failed)?);
        }
    }
    upload(context, &programs, version).await.map(|()| programs.into_keys().collect())
}

pub async fn pull(context: &StepContext<'_>, image: &str, version: Version) -> Result<()> {
    let said = context.change(&context.service()?.pull_script(image)).await;
    check_version(image, &said.map_err(|error| error.within(format!("{image} could not be fetched and run")))?, version)
}

fn check_version(what: &str, said: &str, version: Version) -> Result<()> {
    match Version::reported(said) {
        Some(found) if found == version => Ok(()),
        _ => Err(Error::failed(format!(
            "{what} is not etcd {version}; it says: {}",
            said.lines().next().unwrap_or_default()
        ))),
    }
}

/// The programs that are there now are kept, with `from` in their names.
pub async fn switch(context: &StepContext<'_>, programs: &[String], version: Version, from: &str) -> Result<()> {
    // etcd itself goes last, since its version is how a later run tells whether this step was done.
    let binary = &context.service()?.binary;
    let paths = programs.iter().sorted_by_key(|path| *path == binary).map(|path| quote(path)).join(" ");
    context.change(&script(version, &format!("switch {from} {paths}"))).await.map(drop)
}
