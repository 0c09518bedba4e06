use quorate_base::error::{Error, Result};

use super::openpgp::{self, has, key_id};
use crate::host::{path, with_scratch};
use crate::system::program::{Program, download};
use crate::system::shared::{STATE, wants_absent};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static RPM_KEY: Module = Module::new("rpm_key", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::text("key").required(),
    STATE,
    Parameter::list("fingerprint"),
    Parameter::flag("validate_certs").default("yes"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let key = call.parameters.required("key")?;
    if let Some(id) = key_id(key) {
        return converge(call, &id, None).await;
    }
    with_scratch(call, "", async |scratch| {
        // The copy is the one that is checked and imported.
        let file = path::join(&scratch, "key");
        match key.contains("://") {
            true => drop(download(call, key, &file).await?),
            false => drop(Program::new("cp").words(["--", key, &file]).run(call).await?),
        }
        let offered = openpgp::offered(call, &scratch, &file).await?;
        let expected = call.parameters.texts("fingerprint");
        let is_offered = |text: &String| key_id(text).is_some_and(|id| id.len() >= 40 && has(&offered, &id));
        if expected.iter().any(|text| !text.is_empty()) && !expected.iter().any(is_offered) {
            return Err(Error::failed(format!("the key's fingerprint is {}, which was not expected", offered[0])));
        }
        converge(call, &offered[0], Some(&file)).await
    })
    .await
}

async fn converge(call: &ModuleContext, id: &str, file: Option<&str>) -> Result<ModuleResult> {
    // rpm holds a key as a package. Its version is the end of the fingerprint, and from rpm 6 the whole of it.
    let versions = Program::new("rpm").words(["-qa", "--qf", "%{VERSION}\\n", "gpg-pubkey"]).text(call).await?;
    let id = id.to_lowercase();
    let installed = versions.lines().find(|version| id.ends_with(version) || version.ends_with(&id));
    let command = match (installed, wants_absent(call), file) {
        (Some(version), true, _) => {
            Program::new("rpm").words(["--erase", "--allmatches", &format!("gpg-pubkey-{version}")])
        }
        (None, false, Some(file)) => Program::new("rpm").words(["--import", file]),
        (None, false, None) => return Err(Error::input("the key is not installed: give its URL or its file")),
        _ => return Ok(ModuleResult::new(false)),
    };
    command.change(call).await?;
    Ok(ModuleResult::new(true))
}
