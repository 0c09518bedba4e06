use quorate_base::error::{Error, Result};

use super::openpgp::{self, fingerprints, has, key_id};
use crate::host::{path, with_scratch};
use crate::system::program::{Program, download};
use crate::system::shared::{STATE, wants_absent};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static APT_KEY: Module = Module::new("apt_key", PARAMETERS, |call| Box::pin(run(call)))
    .exclusive(&[&["data", "file", "url"]])
    .one_of(&[&["id", "data", "file", "url"]])
    .partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("id"),
    Parameter::text("data"),
    Parameter::path("file"),
    Parameter::text("url"),
    Parameter::path("keyring"),
    STATE,
    Parameter::flag("validate_certs").default("yes"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let id = |given| key_id(given).ok_or_else(|| Error::input("id must be 8 or more hexadecimal digits"));
    let id = call.parameters.text("id").map(id).transpose()?;
    let installed = installed(call).await?;
    match id {
        Some(id) if wants_absent(call) || has(&installed, &id) => converge(call, &installed, &id, "").await,
        id => {
            with_scratch(call, "", async |scratch| {
                let file = key_file(call, &scratch).await?;
                let offered = openpgp::offered(call, &scratch, &file).await?;
                let id = id.unwrap_or_else(|| offered[0].clone());
                // Checked first, so that a key which is not the expected one is never trusted.
                if !has(&offered, &id) {
                    return Err(Error::failed(format!("the key that was given is not {id}")));
                }
                converge(call, &installed, &id, &file).await
            })
            .await
        }
    }
}

async fn converge(call: &ModuleContext, installed: &[String], id: &str, file: &str) -> Result<ModuleResult> {
    let changed = has(installed, id) == wants_absent(call);
    if changed {
        apt_key(call).words(if wants_absent(call) { ["del", id] } else { ["add", file] }).change(call).await?;
    }
    let end = |digits: usize| &id[id.len().saturating_sub(digits)..];
    Ok(ModuleResult::new(changed).with("id", id).with("key_id", id).with("fp", end(16)).with("short_id", end(8)))
}

async fn key_file(call: &ModuleContext, scratch: &str) -> Result<String> {
    let file = path::join(scratch, "key");
    match ["file", "url", "data"].map(|name| call.parameters.text(name)) {
        [Some(file), ..] => return Ok(file.to_owned()),
        [_, Some(url), _] => drop(download(call, url, &file).await?),
        [.., Some(data)] => drop(Program::new("tee").words([&file]).input(data.to_owned()).run(call).await?),
        _ => return Err(Error::input("the key is not installed: give its url, file or data")),
    }
    Ok(file)
}

fn apt_key(call: &ModuleContext) -> Program {
    Program::new("apt-key").option("--keyring", call.parameters.text("keyring"))
}

async fn installed(call: &ModuleContext) -> Result<Vec<String>> {
    let list = apt_key(call).words(["adv", "--list-public-keys", "--with-colons", "--fingerprint", "--fingerprint"]);
    Ok(fingerprints(&list.text(call).await?))
}
