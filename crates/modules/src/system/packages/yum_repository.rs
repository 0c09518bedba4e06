use std::collections::BTreeMap;

use itertools::Itertools;
use minijinja::value::ValueKind;
use quorate_base::error::{Error, Result};
use quorate_template as template;

use crate::host::path;
use crate::system::shared::{STATE, echo, single_line, wants_absent, write_or_remove};
use crate::{Attributes, HostFile, Module, ModuleContext, ModuleResult, Parameter};

pub static YUM_REPOSITORY: Module =
    Module::new("yum_repository", PARAMETERS, |call| Box::pin(run(call))).sharing(OPTIONS).file_attributes().partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    Parameter::text("description"),
    Parameter::text("file"),
    Parameter::path("reposdir").default("/etc/yum.repos.d"),
    STATE,
];

/// Each is written to the file under its own name.
const OPTIONS: &[Parameter] = &[
    Parameter::list("baseurl"),
    Parameter::list("gpgkey"),
    Parameter::list("exclude").aliases(&["excludepkgs"]),
    Parameter::list("includepkgs"),
    Parameter::text("sslcacert").aliases(&["ca_cert"]),
    Parameter::text("sslclientcert").aliases(&["client_cert"]),
    Parameter::text("sslclientkey").aliases(&["client_key"]),
    Parameter::flag("sslverify").aliases(&["validate_certs"]),
    Parameter::flag("countme"),
    Parameter::flag("enabled"),
    Parameter::flag("enablegroups"),
    Parameter::flag("gpgcheck"),
    Parameter::flag("module_hotfixes"),
    Parameter::flag("repo_gpgcheck"),
    Parameter::flag("skip_if_unavailable"),
    Parameter::text("cost"),
    Parameter::text("failovermethod"),
    Parameter::text("keepcache"),
    Parameter::text("metadata_expire"),
    Parameter::text("metalink"),
    Parameter::text("mirrorlist"),
    Parameter::text("password"),
    Parameter::text("priority"),
    Parameter::text("proxy"),
    Parameter::text("proxy_password"),
    Parameter::text("proxy_username"),
    Parameter::text("retries"),
    Parameter::text("timeout"),
    Parameter::text("username"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let name = single_line("name", parameters.required("name")?)?;
    let path =
        path::join(parameters.required("reposdir")?, &format!("{}.repo", parameters.text("file").unwrap_or(name)));
    let wanted = if wants_absent(call) { None } else { Some(options(call)?) };
    let file = HostFile::read(call, &path).await?;
    if !file.has_directory {
        return Err(Error::failed(format!("Repo directory '{}' does not exist.", path::parent(&path))));
    }
    let text = edit(file.text()?, name, wanted.as_ref());
    let outcome = write_or_remove(call, &file, &text, Attributes::requested(call)?).await?;
    Ok(echo(call, outcome.with("repo", name), &["state"]))
}

fn options(call: &ModuleContext) -> Result<BTreeMap<String, String>> {
    let parameters = &call.parameters;
    if !["baseurl", "metalink", "mirrorlist"].iter().any(|name| parameters.has(name)) {
        return Err(Error::input("one of the following is required: baseurl, metalink, mirrorlist"));
    }
    let mut options = BTreeMap::from([("name".to_owned(), parameters.required("description")?.to_owned())]);
    for (name, value) in OPTIONS.iter().filter_map(|option| Some((option.name, parameters.value(option.name)?))) {
        let text = match value.kind() {
            ValueKind::Bool => u8::from(value.is_true()).to_string(),
            ValueKind::Seq => {
                parameters.texts(name).join(if matches!(name, "baseurl" | "gpgkey") { "\n" } else { " " })
            }
            _ => template::text(value),
        };
        options.insert(name.to_owned(), text);
    }
    Ok(options.into_iter().map(|(name, text)| (name, text.trim().lines().map(str::trim).join("\n"))).collect())
}

/// Other sections keep their text, and so does this one if its options are right.
fn edit(text: &str, name: &str, wanted: Option<&BTreeMap<String, String>>) -> String {
    let mut sections = vec![String::new()];
    for line in text.split_inclusive('\n') {
        match sections.last_mut() {
            Some(section) if !line.starts_with('[') => *section += line,
            _ => sections.push(line.to_owned()),
        }
    }
    let header = format!("[{name}]");
    let at = sections.iter().position(|section| section.lines().next().map(str::trim_end) == Some(&header));
    let written = wanted.map(|options| {
        let lines = options.iter().map(|(name, value)| format!("{name} = {}\n", value.replace('\n', "\n\t")));
        format!("{header}\n{}\n", lines.format(""))
    });
    match (at, written) {
        (Some(at), _) if wanted == Some(&parse(&sections[at])) => {}
        (Some(at), Some(written)) => sections[at] = written,
        (Some(_), None) if sections.len() == 2 => sections.clear(),
        (Some(at), None) => drop(sections.remove(at)),
        (None, Some(written)) if text.is_empty() || text.ends_with('\n') => sections.push(written),
        (None, Some(written)) => sections.push(format!("\n{written}")),
        (None, None) => {}
    }
    sections.concat()
}

fn parse(section: &str) -> BTreeMap<String, String> {
    let mut options = Vec::<(String, String)>::new();
    for line in section.lines().skip(1).filter(|line| !line.trim().is_empty() && !line.trim().starts_with(['#', ';'])) {
        match (options.last_mut(), line.split_once('=')) {
            (Some((_, value)), _) if line.starts_with([' ', '\t']) => value.extend(["\n", line.trim()]),
            (_, Some((name, value))) => options.push((name.trim().to_owned(), value.trim().to_owned())),
            _ => {}
        }
    }
    options.into_iter().collect()
}
