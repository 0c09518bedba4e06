use std::collections::BTreeMap;

use itertools::Itertools;
use quorate_base::error::{Error, Result};

use super::apt_cache;
use crate::call::lossy;
use crate::host::Fields;
use crate::system::program::{ask, download};
use crate::system::shared::{STATE, echo, joined, single_line, wants_absent, write_or_remove};
use crate::{Attributes, HostFile, Mode, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static APT_REPOSITORY: Module = Module::new("apt_repository", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::text("repo").required(),
    STATE,
    Parameter::text("filename"),
    Parameter::mode("mode"),
    Parameter::text("codename"),
    Parameter::flag("update_cache").aliases(&["update-cache"]).default("yes"),
    apt_cache::RETRIES,
    apt_cache::RETRY_DELAY,
    Parameter::flag("validate_certs").default("yes"),
    // It holds whatever it says: nothing has to be installed.
    Parameter::flag("install_python_apt"),
];

/// Each list's text by its path. An empty text is no file.
type Lists = BTreeMap<String, String>;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let repository = single_line("repo", call.parameters.required("repo")?.trim())?;
    let printed = ask(call, include_str!("apt_sources.sh"), &[]).await?;
    let fields = Fields::parse(&printed);
    let before: Lists = fields
        .iter()
        .filter(|(name, _)| name.starts_with(b"/"))
        .map(|(path, text)| (lossy(path), lossy(text)))
        .collect();

    let archive = repository.strip_prefix("ppa:").map(|archive| archive.split_once('/').unwrap_or((archive, "ppa")));
    let (source, stem) = match archive {
        Some((owner, name)) => {
            let codename = call.parameters.text("codename").map(str::to_owned).or(fields.line("codename"));
            let codename =
                codename.ok_or_else(|| Error::failed("the host's release has no code name: set codename"))?;
            (
                format!("deb https://ppa.launchpadcontent.net/{owner}/{name}/ubuntu {codename} main"),
                file_stem(&format!("{repository}_{codename}")),
            )
        }
        None => {
            let source = source_in(repository).filter(|_| !repository.starts_with('#'));
            (
                source.ok_or_else(|| Error::input(format!("Invalid repository string: {repository}")))?,
                file_stem(repository),
            )
        }
    };
    let list = format!("/etc/apt/sources.list.d/{}.list", call.parameters.text("filename").unwrap_or(&stem));
    let edited = if wants_absent(call) { without(&before, &source) } else { with(&before, &source, &list) };

    let added = edited.keys().filter(|path| !before.contains_key(*path)).cloned().collect_vec();
    let removed = edited.iter().filter(|(_, text)| text.is_empty()).map(|(path, _)| path.clone()).collect_vec();
    let mut outcome = echo(call, ModuleResult::default(), &["repo", "state"])
        .with("sources_added", added)
        .with("sources_removed", removed);
    if edited.is_empty() {
        return Ok(outcome);
    }
    if let Some((owner, name)) = archive.filter(|_| !wants_absent(call) && !call.check) {
        trust_archive(call, owner, name, &stem).await?;
    }
    for (path, text) in &edited {
        outcome.absorb(write(call, path, text).await?);
    }
    // A source that cannot be fetched would break every later update, so it is taken out again.
    if call.parameters.flag("update_cache")
        && !call.check
        && let Err(error) = apt_cache::update(call).await
    {
        for path in edited.keys() {
            write(call, path, before.get(path).map_or("", String::as_str)).await?;
        }
        return Err(error);
    }
    Ok(outcome)
}

/// The source on a line, even one that is commented out, without its remark and with single spaces.
fn source_in(line: &str) -> Option<String> {
    let line = line.trim();
    let source = line.strip_prefix('#').unwrap_or(line).split('#').next()?.split_whitespace().join(" ");
    (source.starts_with("deb ") || source.starts_with("deb-src ")).then_some(source)
}

fn is_active(line: &str, source: &str) -> bool {
    !line.trim_start().starts_with('#') && source_in(line).as_deref() == Some(source)
}

/// The lists that change.
fn without(lists: &Lists, source: &str) -> Lists {
    let holding = lists.iter().filter(|(_, text)| text.lines().any(|line| is_active(line, source)));
    holding
        .map(|(path, text)| (path.clone(), joined(&text.lines().filter(|line| !is_active(line, source)).collect_vec())))
        .collect()
}

fn with(lists: &Lists, source: &str, new_list: &str) -> Lists {
    if lists.values().flat_map(|text| text.lines()).any(|line| is_active(line, source)) {
        return Lists::new();
    }
    for (path, text) in lists {
        let mut lines = text.lines().collect_vec();
        if let Some(line) = lines.iter_mut().find(|line| source_in(line).as_deref() == Some(source)) {
            *line = line.trim_start_matches(['#', ' ', '\t']);
            return Lists::from([(path.clone(), joined(&lines))]);
        }
    }
    let lines = lists.get(new_list).into_iter().flat_map(|text| text.lines()).chain([source]).collect_vec();
    Lists::from([(new_list.to_owned(), joined(&lines))])
}

/// The source's address, without its scheme or login, in letters, digits and underscores.
fn file_stem(source: &str) -> String {
    let after_options =
        source.split_once(']').filter(|(head, _)| !head.contains("://")).map_or(source, |(_, rest)| rest);
    let address = after_options.split_whitespace().find(|word| !["deb", "deb-src"].contains(word)).unwrap_or_default();
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    let address = address.split_once('@').map_or(address, |(_, rest)| rest);
    address.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).join("_")
}

async fn write(call: &ModuleContext, path: &str, text: &str) -> Result<ModuleResult> {
    let file = HostFile::read(call, path).await?;
    let mode =
        call.parameters.value("mode").map(Mode::parse).transpose()?.or((!file.exists()).then_some(Mode::Bits(0o644)));
    file.text()?;
    write_or_remove(call, &file, text, Attributes { mode, ..Attributes::default() }).await
}

/// Installs the key that Launchpad says the archive is signed with.
async fn trust_archive(call: &ModuleContext, owner: &str, name: &str, stem: &str) -> Result<()> {
    let url = format!("https://api.launchpad.net/1.0/~{owner}/+archive/ubuntu/{name}?ws.op=getSigningKeyData");
    let key = serde_json::from_str::<String>(&download(call, &url, "-").await?)
        .ok()
        .filter(|key| key.contains("PGP PUBLIC KEY"));
    let key = key.ok_or_else(|| Error::failed(format!("Launchpad has no signing key for ppa:{owner}/{name}")))?;
    let attributes = Attributes { mode: Some(Mode::Bits(0o644)), ..Attributes::default() };
    let file = HostFile::read(call, &format!("/etc/apt/trusted.gpg.d/{stem}.asc")).await?;
    file.save(call, key.as_bytes(), &Save { attributes, ..Save::default() }).await.map(drop)
}
