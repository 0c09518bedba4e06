use itertools::Itertools;
use minijinja::value::ValueKind;
use quorate_base::error::{Error, Result};
use quorate_template as template;

use crate::host::{path, with_scratch};
use crate::system::program::download;
use crate::system::shared::{STATE, single_line, wants_absent, write_or_remove};
use crate::{Attributes, HostFile, Mode, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static DEB822_REPOSITORY: Module =
    Module::new("deb822_repository", PARAMETERS, |call| Box::pin(run(call))).partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    STATE,
    Parameter::mode("mode").default("0644"),
    Parameter::flag("allow_downgrade_to_insecure"),
    Parameter::flag("allow_insecure"),
    Parameter::flag("allow_weak"),
    Parameter::list("architectures"),
    Parameter::flag("by_hash"),
    Parameter::flag("check_date"),
    Parameter::flag("check_valid_until"),
    Parameter::list("components"),
    Parameter::integer("date_max_future"),
    Parameter::flag("enabled"),
    Parameter::text("inrelease_path"),
    Parameter::list("languages"),
    Parameter::flag("pdiffs"),
    Parameter::text("signed_by"),
    Parameter::list("suites"),
    Parameter::list("targets"),
    Parameter::flag("trusted"),
    Parameter::list("types").choices(&["deb", "deb-src"]).default("deb"),
    Parameter::list("uris"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let name = call.parameters.required("name")?.to_lowercase();
    let stem = file_stem(&name)?;
    let dest = format!("/etc/apt/sources.list.d/{stem}.sources");
    let (mut outcome, key_stem) = (ModuleResult::new(false).with("dest", &dest), format!("/etc/apt/keyrings/{stem}"));
    if wants_absent(call) {
        for path in [dest, format!("{key_stem}.asc"), format!("{key_stem}.gpg")] {
            outcome
                .absorb(write_or_remove(call, &HostFile::read(call, &path).await?, "", Attributes::default()).await?);
        }
        return Ok(outcome.with("repo", ()));
    }
    let key_file = match call.parameters.text("signed_by").filter(|key| key.contains("://") && !key.contains('\n')) {
        Some(url) => Some(install_key(call, url, &key_stem, &mut outcome).await?),
        None => None,
    };
    let text = stanza(call, key_file.as_deref())?;
    let attributes =
        Attributes { mode: call.parameters.value("mode").map(Mode::parse).transpose()?, ..Attributes::default() };
    outcome.absorb(write_or_remove(call, &HostFile::read(call, &dest).await?, &text, attributes).await?);
    Ok(outcome.with("repo", text).with("key_filename", key_file))
}

/// Spaces and underscores become dashes, and any other punctuation is dropped.
fn file_stem(name: &str) -> Result<String> {
    let dashed =
        name.split(|letter: char| letter.is_whitespace() || letter == '_').filter(|word| !word.is_empty()).join("-");
    let stem = dashed.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "");
    if stem.is_empty() { Err(Error::input("name needs a letter or a digit")) } else { Ok(stem) }
}

/// apt tells an armoured key from a binary one by its file's name.
async fn install_key(call: &ModuleContext, url: &str, stem: &str, outcome: &mut ModuleResult) -> Result<String> {
    let key = with_scratch(call, "", async |scratch| {
        let file = path::join(&scratch, "key");
        download(call, url, &file).await?;
        HostFile::read(call, &file).await?.content.ok_or_else(|| Error::failed("signed_by: nothing was downloaded"))
    });
    let key = key.await?;
    let path = format!("{stem}.{}", if key.is_ascii() { "asc" } else { "gpg" });
    let attributes = Attributes { mode: Some(Mode::Bits(0o644)), ..Attributes::default() };
    let save = Save { attributes, make_directory: true, ..Save::default() };
    outcome.absorb(HostFile::read(call, &path).await?.save(call, &key, &save).await?);
    Ok(path)
}

/// In Ansible's order and spelling, so that a file that it wrote shows no change.
fn stanza(call: &ModuleContext, key_file: Option<&str>) -> Result<String> {
    let given = call.parameters.all().iter().filter(|(name, _)| !matches!(&***name, "state" | "mode"));
    let mut text = String::new();
    for (name, value) in given.sorted_by_key(|(name, _)| *name) {
        let field = match &**name {
            "name" => "X-Repolib-Name".to_owned(),
            "uris" => "URIs".to_owned(),
            other => other.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).join("-"),
        };
        let value = match value.kind() {
            ValueKind::Bool => if value.is_true() { "yes" } else { "no" }.to_owned(),
            ValueKind::Seq => call.parameters.texts(name).join(" "),
            _ => key_file.filter(|_| &**name == "signed_by").map_or_else(|| template::text(value), str::to_owned),
        };
        if &**name == "signed_by" && value.contains('\n') {
            let lines = value.trim().lines().map(|line| if line.trim().is_empty() { "." } else { line.trim() });
            text += &format!("{field}:\n    {}\n", lines.format("\n    "));
        } else {
            text += &format!("{field}: {}\n", single_line(name, &value)?);
        }
    }
    Ok(text)
}
