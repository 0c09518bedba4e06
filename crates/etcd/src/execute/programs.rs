//! Puts a release's programs or its image on a host, and switches between versions of them.

use std::collections::BTreeMap;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;
use quorate_base::script::Script;
use quorate_planner::plan::Program;
use quorate_planner::service::GO_ARCH;
use quorate_planner::version::Version;

use super::STAGING;
use super::context::StepContext;
use super::upload;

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

pub async fn switch(context: &StepContext<'_>, programs: &[String], version: Version, from: Version) -> Result<()> {
    // etcd itself goes last, since its version is how a later run tells whether this step was done.
    let binary = &context.service()?.binary;
    let paths = programs.iter().sorted_by_key(|path| *path == binary).map(|path| quote(path)).join(" ");
    context.change(&script(version, &format!("switch {from} {paths}"))).await.map(drop)
}
