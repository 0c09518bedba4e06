//! `copy` of a directory.

use std::collections::HashMap;
use std::path::Path;

use quorate_base::error::{Error, Result};
use walkdir::WalkDir;

use super::copy_file;
use super::copy_file::directory_attributes;
use super::file::link;
use crate::call::unreadable;
use crate::host::{Attributes, Content, FileKind, HostFile, Mode, Status, directory, path, tree};
use crate::source::LocalFile;
use crate::{ModuleContext, ModuleResult};

/// `contents_only` is what a trailing slash on `src` asks for.
pub async fn from_here(call: &ModuleContext, src: &Path, contents_only: bool, dest: &str) -> Result<ModuleResult> {
    let root = match src.file_name().filter(|_| !contents_only) {
        Some(name) => path::join(dest, &name.to_string_lossy()),
        None => dest.trim_end_matches('/').to_owned(),
    };
    let present = Present::survey(call, &root, src).await?;
    let mut total = ModuleResult::new(false);
    for entry in WalkDir::new(src).follow_links(call.parameters.flag("local_follow")).sort_by_file_name() {
        let (local, is_directory, is_link) = match &entry {
            Ok(entry) => (entry.path(), entry.file_type().is_dir(), entry.file_type().is_symlink()),
            // A link that dangles or loops cannot be followed, so it is copied as a link.
            Err(error) => match error.path().filter(|path| path.is_symlink()) {
                Some(link) => (link, false, true),
                None => return Err(Error::input(error)),
            },
        };
        let relative = local.strip_prefix(src).unwrap_or(local).to_str();
        let relative = relative.ok_or_else(|| Error::input("the name is not UTF-8").within(local.display()))?;
        let target = path::join(&root, relative);
        let outcome = if relative.is_empty() && contents_only {
            ModuleResult::new(directory::create(call, &target, &directory_attributes(call)?).await?)
        } else if is_directory || relative.is_empty() {
            ensure_directory(call, &target, &directory_attributes(call)?).await?
        } else if is_link {
            let leads_to = std::fs::read_link(local).map_err(unreadable(local))?;
            link::copy(call, &leads_to.to_string_lossy(), &target).await?
        } else {
            let file = LocalFile::open(call, local)?;
            match present.has(call, &target, &file).await? {
                true => continue,
                false => copy_file::from_here(call, &file, &target).await?,
            }
        };
        if !total.absorb(outcome) {
            break;
        }
    }
    Ok(total.with("dest", path::join(dest, "")).with("src", src.to_string_lossy()))
}

/// The files that the host already has at a tree's destinations, so that those that are right cost no round trip.
struct Present {
    files: HashMap<String, (Status, String)>,
    attributes: Attributes,
    umask: u32,
}

impl Present {
    async fn survey(call: &ModuleContext, root: &str, src: &Path) -> Result<Self> {
        let entries = WalkDir::new(src).follow_links(true).into_iter().flatten();
        let relative = entries.filter_map(|entry| Some(entry.path().strip_prefix(src).ok()?.to_str()?.to_owned()));
        let targets: Vec<String> = relative.map(|relative| path::join(root, &relative)).collect();
        let listing = tree::statuses(call, &targets).await?;
        let regular = listing.entries.into_iter().filter(|entry| entry.status.kind == FileKind::Regular);
        let (paths, statuses): (Vec<String>, Vec<Status>) = regular.map(|entry| (entry.name(), entry.status)).unzip();
        let checksums = tree::checksums(call, "sha1", &paths).await?;
        let known =
            statuses.into_iter().zip(checksums).map(|(status, checksum)| (status, checksum.unwrap_or_default()));
        let attributes = Attributes::requested(call)?;
        Ok(Self { files: paths.into_iter().zip(known).collect(), attributes, umask: listing.umask })
    }

    async fn has(&self, call: &ModuleContext, target: &str, file: &LocalFile) -> Result<bool> {
        let Some((status, checksum)) = self.files.get(target) else { return Ok(false) };
        let mode_is_kept = self.attributes.mode != Some(Mode::Preserve) || status.mode == file.mode;
        Ok(mode_is_kept
            && *checksum == file.payload().await?.checksum
            && self.attributes.compare(call, target, status, self.umask).await?.is_empty())
    }
}

pub async fn from_host(call: &ModuleContext, src: &str, dest: &str) -> Result<ModuleResult> {
    let root = path::join(dest, path::file_name(src));
    let inside = tree::starting_point(&path::join(src, ""));
    let mut total = ModuleResult::new(false);
    let owner = Attributes { mode: None, ..directory_attributes(call)? };
    // `mode` is for one directory. All else keeps the mode of its source, so that private files stay private.
    let had_root = HostFile::inspect(call, &root, true, Content::Ignore).await?.exists();
    let top = if had_root { root.as_str() } else { dest };
    let mut keeping = call.clone();
    keeping.parameters.set("mode", "preserve");
    for entry in tree::list(call, &inside, call.parameters.flag("local_follow")).await?.entries {
        let name = String::from_utf8(entry.path.clone());
        let name = name.map_err(|_| Error::failed("the name is not UTF-8").within(entry.name()))?;
        let target = path::join(&root, name.strip_prefix(&inside).unwrap_or_default());
        let outcome = match entry.status.kind {
            FileKind::Directory => {
                let mode = Some(Mode::Bits(entry.status.mode));
                let created = directory::create(call, path::parent(target.trim_end_matches('/')), &owner).await?
                    | directory::create(call, &target, &Attributes { mode, ..owner.clone() }).await?;
                let outcome = ensure_directory(call, &target, &owner).await?;
                ModuleResult { changed: created || outcome.changed, ..outcome }
            }
            FileKind::Link => {
                let leads_to = call.script("readlink -n -- \"$1\"", &[&name]).await?.text()?;
                link::copy(call, &leads_to, &target).await?
            }
            _ => {
                let file = HostFile::inspect(call, &name, true, Content::Checksum).await?;
                copy_file::from_host_file(&keeping, &name, &file, &target).await?
            }
        };
        if !total.absorb(outcome) {
            break;
        }
    }
    if let Some(mode) = Attributes::requested(call)?.mode.filter(|mode| *mode != Mode::Preserve && !total.failed) {
        let directory = HostFile::inspect(call, top, true, Content::Ignore).await?;
        total.absorb(directory.adjust(call, &Attributes { mode: Some(mode), ..owner }).await?.0);
    }
    Ok(total.with("dest", dest).with("src", src))
}

async fn ensure_directory(call: &ModuleContext, path: &str, attributes: &Attributes) -> Result<ModuleResult> {
    let found = HostFile::inspect(call, path, true, Content::Ignore).await?;
    match &found.status {
        None => Ok(ModuleResult::new(directory::create(call, path, attributes).await?)),
        Some(status) if status.is_directory() => Ok(found.adjust(call, attributes).await?.0),
        Some(status) => Err(Error::failed(format!("{path} already exists as a {}", status.state()))),
    }
}
