//! `unarchive`.

mod tar;
mod unpacking;
mod zip;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_remote::quote;

use super::host::{Attributes, Content, HostFile, path, tree, with_scratch};
use super::network::http::{Request, without_password};
use super::source::LocalFile;
use super::{Diff, Module, ModuleContext, ModuleResult, Parameter};
use unpacking::{Comparison, Unpacking};

const PARAMETERS: &[Parameter] = &[
    Parameter::text("src").required(),
    Parameter::path("dest").required(),
    Parameter::flag("remote_src"),
    Parameter::flag("copy"),
    Parameter::path("creates"),
    Parameter::flag("decrypt").default("yes"),
    Parameter::list("exclude"),
    Parameter::list("include"),
    Parameter::list("extra_opts"),
    Parameter::flag("keep_newer"),
    Parameter::flag("list_files"),
    Parameter::flag("validate_certs"),
];

static UNARCHIVE: Module = Module::new("unarchive", PARAMETERS, |call| Box::pin(run(call)))
    .file_attributes()
    .exclusive(&[&["include", "exclude"], &["copy", "remote_src"]]);

pub static MODULES: &[&Module] = &[&UNARCHIVE];

/// How an archive begins, and the name that Ansible gives its kind.
const KINDS: [(&[u8], &str); 5] = [
    (b"PK", "ZipArchive"),
    (b"\x1f\x8b", "TgzArchive"),
    (b"BZh", "TarBzipArchive"),
    (b"\xfd7zX", "TarXzArchive"),
    (b"\x28\xb5\x2f\xfd", "TarZstdArchive"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    if let Some(creates) = call.parameters.text("creates").filter(|path| !path.is_empty())
        && HostFile::inspect(call, creates, true, Content::Ignore).await?.exists()
    {
        return Ok(ModuleResult::skip(format!("skipped, since {creates} exists")));
    }
    let dest = call.parameters.required("dest")?;
    if !HostFile::inspect(call, dest, true, Content::Ignore).await?.leads_to_directory {
        return Err(Error::failed(format!("dest '{dest}' must be an existing dir")));
    }
    with_scratch(call, "", |scratch| unpack(call, dest, scratch)).await
}

/// The archive's absolute path on the host, after bringing it there if need be.
async fn obtain(call: &ModuleContext, scratch: &str) -> Result<String> {
    let (src, staged) = (call.parameters.required("src")?, path::join(scratch, "archive"));
    if !call.parameters.flag("remote_src") && call.parameters.optional_flag("copy") != Some(false) {
        LocalFile::find(call, src)?.source().feed(call, &format!("exec cat >{}", quote(&staged))).await?;
    } else if src.contains("://") {
        let mut request = Request::new(call, src)?;
        request.switch("location");
        let response = request.send(Some(&staged)).await?;
        if response.status.is_some_and(|status| status != 200) {
            return Err(Error::failed(format!("Failure downloading {}, {}", without_password(src), response.message)));
        }
    } else {
        let found = call.script("readlink -ne -- \"$1\"", &[&call.expand_path(src).await?]).await?;
        return found.text().map_err(|_| Error::failed(format!("Source '{src}' does not exist")));
    }
    Ok(staged)
}

async fn unpack(call: &ModuleContext, dest: &str, scratch: String) -> Result<ModuleResult> {
    let src = without_password(call.parameters.required("src")?);
    let archive = obtain(call, &scratch).await?;
    let start = call.script("exec head -c 4 <\"$1\"", &[&archive]).await?.checked()?.stdout;
    if start.is_empty() {
        return Err(Error::failed(format!("Invalid archive '{src}', the file is 0 bytes")));
    }
    let kind = KINDS.iter().find(|(magic, _)| start.starts_with(magic)).map_or("TarArchive", |&(_, kind)| kind);
    let is_zip = kind == "ZipArchive";
    let attributes = Attributes::requested(call)?.with_numeric_ids(call).await?;
    let unpacking = Unpacking { call, archive: &archive, dest, attributes };
    let compared = if is_zip { zip::compare(&unpacking, &scratch).await } else { tar::compare(&unpacking).await };
    let Comparison { members, differences } =
        compared.map_err(|error| error.within(format_args!("cannot read {src}")))?;

    let mut outcome = ModuleResult::new(!differences.is_empty());
    if outcome.changed && call.diff {
        outcome.diffs.push(Diff::Note(differences.join("\n")));
    }
    if outcome.changed && !call.check {
        let extracted = if is_zip { zip::extract(&unpacking, dest).await } else { tar::extract(&unpacking).await };
        extracted.map_err(|error| error.within(format_args!("failed to unpack {src} to {dest}")))?;
    }
    if !unpacking.attributes.is_empty() {
        let paths = members.iter().flat_map(|member| affected(member)).unique().map(|name| path::join(dest, name));
        let listing = tree::statuses(call, &paths.collect_vec()).await?;
        outcome.absorb(tree::adjust(call, &listing, &unpacking.attributes).await?);
    }
    if call.parameters.flag("list_files") {
        outcome = outcome.with("files", members.iter().collect::<Value>());
    }
    let status = HostFile::inspect(call, dest, false, Content::Ignore).await?.status;
    Ok(outcome.with("handler", kind).with("dest", dest).with("src", src).describing(status.as_ref()))
}

/// A member and the directories that hold it, as they are named inside the destination. One that would lead out of
/// the destination is never unpacked, and must not be given attributes either.
fn affected(member: &str) -> Vec<&str> {
    match member.split('/').contains("..") {
        true => Vec::new(),
        false if ["", "."].contains(&member.trim_end_matches('/')) => vec!["."],
        false => path::lineage(member.trim_start_matches('/')).into_iter().filter(|&step| step != ".").collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_stay_inside_the_destination() {
        assert_eq!(affected("./a/b/"), ["./a", "./a/b"]);
        assert_eq!(affected("/etc/passwd"), ["etc", "etc/passwd"]);
        assert_eq!(affected("/"), ["."], "what --strip-components leaves of the top directory");
        assert!(affected("a/../../etc/passwd").is_empty());
    }
}
