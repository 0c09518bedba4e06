//! `get_url`.

use std::time::Instant;

use quorate_base::error::{Error, Result};

use super::http::{self, Request, name_in_url, without_password};
use crate::call::lossy;
use crate::host::tree::{ALGORITHMS, checksums};
use crate::host::{Content, HostFile, Save, Source, path, with_scratch};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::path("dest").required(),
    Parameter::text("checksum"),
    Parameter::text("sha256sum"),
    Parameter::flag("backup"),
    Parameter::integer("timeout").default("10"),
    Parameter::path("tmp_dest"),
];

pub static GET_URL: Module = Module::new("get_url", PARAMETERS, |call| Box::pin(run(call)))
    .sharing(http::PARAMETERS)
    .file_attributes()
    .exclusive(&[&["checksum", "sha256sum"]]);

struct Checksum {
    algorithm: String,
    digest: String,
}

impl Checksum {
    async fn requested(call: &ModuleContext, url: &str) -> Result<Option<Self>> {
        let given = |name| call.parameters.text(name).filter(|text: &&str| !text.is_empty());
        let (algorithm, value) = match (given("checksum"), given("sha256sum")) {
            (Some(checksum), _) => {
                checksum.split_once(':').filter(|(algorithm, _)| ALGORITHMS.contains(algorithm)).ok_or_else(|| {
                    Error::input("The checksum parameter has to be in format <algorithm>:<checksum>")
                        .hint(format!("the algorithms are {}", ALGORITHMS.join(", ")))
                })?
            }
            (None, Some(digest)) => ("sha256", digest),
            (None, None) => return Ok(None),
        };
        let mut digest = value.to_owned();
        if value.contains("://") {
            let mut request = Request::new(call, value)?;
            request.switch("location");
            let (response, name, source) = (request.send(None).await?, name_in_url(url), without_password(value));
            if response.status.is_some_and(|status| status != 200) {
                return Err(Error::failed(response.message).within(source));
            }
            let missing = || Error::failed(format!("Unable to find a checksum for file '{name}' in '{source}'"));
            digest = listed_digest(&lossy(&response.content), &name).ok_or_else(missing)?.to_owned();
        }
        digest.retain(char::is_alphanumeric);
        if digest.is_empty() || !digest.chars().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(Error::input("The checksum format is invalid"));
        }
        Ok(Some(Self { algorithm: algorithm.to_owned(), digest: digest.to_ascii_lowercase() }))
    }

    async fn of(&self, call: &ModuleContext, path: &str) -> Result<String> {
        Ok(checksums(call, &self.algorithm, &[path.to_owned()]).await?.pop().flatten().unwrap_or_default())
    }
}

/// Reads a file of checksums in GNU's or BSD's form, or one that holds a single digest.
fn listed_digest<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    if list.split_whitespace().count() == 1 {
        return Some(list.trim());
    }
    list.lines().find_map(|line| {
        let bsd = line.split_once(" (").and_then(|(_, rest)| rest.rsplit_once(") = "));
        let (file, digest) =
            bsd.or_else(|| line.split_once(char::is_whitespace).map(|(digest, file)| (file, digest)))?;
        (file.trim().trim_start_matches('*').trim_start_matches("./") == name).then_some(digest)
    })
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (url, dest) = (call.parameters.required("url")?, call.parameters.required("dest")?);
    let started = Instant::now();
    let checksum = Checksum::requested(call, url).await?;
    let existing = HostFile::inspect(call, dest, true, Content::Ignore).await?;
    let may_keep = existing.exists() && !existing.leads_to_directory && !call.parameters.flag("force");

    let mut request = Request::new(call, url)?;
    request.switch("location");
    let outcome = match &checksum {
        Some(checksum) if may_keep && checksum.of(call, dest).await? == checksum.digest => {
            let (outcome, status) = existing.adjust(call, &Save::requested(call)?.attributes).await?;
            let remark = if outcome.changed { " but file attributes changed" } else { "" };
            outcome.with("msg", format!("file already exists{remark}")).describing(status.as_ref())
        }
        _ => {
            if may_keep && checksum.is_none() {
                request.unless_older_than(dest).await?;
            }
            let parent = call.parameters.text("tmp_dest").unwrap_or_default();
            with_scratch(call, parent, |scratch| download(call, request, scratch, &existing, checksum.as_ref())).await?
        }
    };
    let mut outcome = outcome.with("url", without_password(url)).with("elapsed", started.elapsed().as_secs());
    for (name, default) in [("dest", dest.into()), ("checksum_dest", ().into()), ("checksum_src", ().into())] {
        outcome.values.entry(name.into()).or_insert(default);
    }
    Ok(outcome)
}

async fn download(
    call: &ModuleContext,
    mut request: Request<'_>,
    scratch: String,
    existing: &HostFile,
    checksum: Option<&Checksum>,
) -> Result<ModuleResult> {
    let (staged, save) = (path::join(&scratch, "download"), Save::requested(call)?);
    if call.check {
        request.switch("head");
    }
    let response = request.send(Some(&staged)).await?;
    let answered = |outcome: ModuleResult| outcome.with("msg", &response.message).with("status_code", response.status);
    match response.status {
        Some(304) => {
            let (outcome, status) = existing.adjust(call, &save.attributes).await?;
            return Ok(answered(outcome).describing(status.as_ref()));
        }
        Some(-1) => return Ok(ModuleResult::failure(&response.message).describing(existing.status.as_ref())),
        Some(200) | None => {}
        Some(_) => {
            let failure = answered(ModuleResult::default()).fail("Request failed").with("response", &response.message);
            return Ok(failure.describing(existing.status.as_ref()));
        }
    }
    let mut dest = call.parameters.required("dest")?.to_owned();
    if existing.leads_to_directory {
        dest = path::join(&dest, &response.file_name());
    }
    if call.check {
        return Ok(answered(ModuleResult::new(true)).with("dest", dest));
    }
    if let Some(checksum) = checksum {
        let (wanted, found) = (&checksum.digest, checksum.of(call, &staged).await?);
        if found != *wanted {
            return Ok(ModuleResult::failure(format!(
                "The checksum for {dest} did not match {wanted}; it was {found}."
            )));
        }
    }
    let new = HostFile::inspect(call, &staged, true, Content::Checksum).await?.checksum;
    let old = HostFile::inspect(call, &dest, true, Content::Checksum).await?;
    let (outcome, status) = match old.exists() && old.checksum == new {
        true => old.adjust(call, &save.attributes).await?,
        false => old.replace(call, Source::Remote(&staged), &save).await?,
    };
    let md5 = checksums(call, "md5", &[staged]).await?.pop().flatten();
    let outcome = answered(outcome).with("dest", dest).with("checksum_src", new).with("checksum_dest", old.checksum);
    Ok(outcome.with("md5sum", md5).describing(status.as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksum_files_are_read_in_every_form() {
        assert_eq!(listed_digest("ab\n", "x.tgz"), Some("ab"));
        assert_eq!(listed_digest("aa  ax.tgz\nbb *./x.tgz\n", "x.tgz"), Some("bb"));
        assert_eq!(listed_digest("SHA256 (x.tgz) = cc\n", "x.tgz"), Some("cc"));
        assert_eq!(listed_digest("aa  y.tgz\n", "x.tgz"), None);
    }
}
