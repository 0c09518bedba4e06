//! Zip archives. unzip cannot compare, so an archive is unpacked aside and its files are compared with those in place.

use std::collections::HashMap;

use quorate_base::error::Result;

use super::unpacking::{Comparison, Unpacking};
use crate::host::{FileKind, path, tree};

const NEEDS_UNZIP: &str = "command -v unzip >/dev/null || { echo 'this needs unzip on the host' >&2; exit 1; }\n";

async fn unzip(unpacking: &Unpacking<'_>, options: &[String], into: Option<&str>) -> Result<String> {
    let parameters = &unpacking.call.parameters;
    // unzip takes even the archive's name for a pattern.
    let archive: String =
        unpacking.archive.chars().map(|it| if "*?[".contains(it) { format!("[{it}]") } else { it.into() }).collect();
    let (include, exclude) = (parameters.texts("include"), parameters.texts("exclude"));
    let mut arguments: Vec<&str> = options.iter().chain([&archive]).chain(&include).map(String::as_str).collect();
    if !exclude.is_empty() {
        arguments.extend(["-x"].into_iter().chain(exclude.iter().map(String::as_str)));
    }
    arguments.extend(into.into_iter().flat_map(|directory| ["-d", directory]));
    unpacking.call.script(&format!("{NEEDS_UNZIP}exec unzip \"$@\""), &arguments).await?.text()
}

pub(super) async fn extract(unpacking: &Unpacking<'_>, into: &str) -> Result<()> {
    let parameters = &unpacking.call.parameters;
    let mut options = vec![if parameters.flag("keep_newer") { "-qou" } else { "-qo" }.to_owned()];
    options.extend(parameters.texts("extra_opts"));
    unzip(unpacking, &options, Some(into)).await.map(drop)
}

pub(super) async fn compare(unpacking: &Unpacking<'_>, scratch: &str) -> Result<Comparison> {
    let call = unpacking.call;
    let aside = path::join(scratch, "unpacked/");
    extract(unpacking, &aside).await?;
    let mut wanted = tree::list(call, &aside, false).await?.entries;
    wanted.retain(|entry| entry.path.len() > aside.len());
    let names: Vec<String> = wanted.iter().map(|entry| entry.name()[aside.len()..].to_owned()).collect();
    let under = |directory: &str| names.iter().map(|name| path::join(directory, name)).collect::<Vec<_>>();
    let targets = under(unpacking.dest);
    let present = tree::statuses(call, &targets).await?.entries;
    let present: HashMap<String, _> = present.into_iter().map(|entry| (entry.name(), entry.status)).collect();
    let sums = (tree::checksums(call, "sha1", &under(&aside)).await?, tree::checksums(call, "sha1", &targets).await?);

    let mut comparison = Comparison { members: Vec::new(), differences: Vec::new() };
    for (index, (entry, name)) in wanted.iter().zip(&names).enumerate() {
        let is_file = entry.status.kind == FileKind::Regular;
        let difference = match present.get(&targets[index]) {
            None => Some("Missing"),
            Some(found) if entry.status.is_directory() && found.is_link() => None,
            Some(found) if found.kind != entry.status.kind => Some("File type differs"),
            Some(_) if is_file && sums.0[index] != sums.1[index] => Some("Contents differ"),
            Some(found) if is_file && found.mode != entry.status.mode && unpacking.attributes.mode.is_none() => {
                Some("Mode differs")
            }
            Some(_) => None,
        };
        comparison.differences.extend(difference.map(|difference| format!("{name}: {difference}")));
        comparison.members.push(if entry.status.is_directory() { format!("{name}/") } else { name.clone() });
    }
    Ok(comparison)
}
