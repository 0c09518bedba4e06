//! A file on a host, as it was found, and its atomic replacement.

use std::path::Path;

use quorate_base::error::{Error, Result};
use quorate_remote::{Output, quote};
use sha1::{Digest, Sha1};

use super::{Attributes, Fields, FileKind, STATUS_FUNCTIONS, Status, path};
use crate::call::{lossy, unreadable, with_arguments, words};
use crate::result::LARGEST_DIFF;
use crate::{Diff, ModuleContext, ModuleResult};

/// inspect.sh has the same figure.
const LARGEST_SMALL_FILE: u64 = 1 << 20;

/// How much to learn of a file's content.
#[derive(Clone, Copy)]
pub enum Content {
    Ignore,
    Read,
    Checksum,
    /// Just enough to tell whether it equals content of this size.
    Compare(u64),
}

/// Where a file's new content comes from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Bytes(&'a [u8]),
    /// A file of this size on the operator's machine, which is streamed.
    Local(&'a Path, u64),
    /// Another file on the host.
    Remote(&'a str),
}

impl Source<'_> {
    /// Runs a script, which must succeed, with this as its standard input.
    pub async fn feed(self, call: &ModuleContext, script: &str) -> Result<Output> {
        match self {
            Self::Bytes(bytes) => call.run_with(script, bytes).await?.checked(),
            Self::Local(path, _) => {
                let file = tokio::fs::File::open(path).await.map_err(unreadable(path))?;
                call.shell()?.upload(&call.in_environment(script)?, file).await
            }
            Self::Remote(path) => call.run(&format!("exec <{} || exit\n{script}", quote(path))).await?.checked(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Save<'a> {
    pub attributes: Attributes,
    pub backup: bool,
    /// A command that must accept the new content, with `%s` for its path.
    pub validate: Option<&'a str>,
    /// Write in place if the file cannot be renamed over, as when it is a mount point.
    pub unsafe_writes: bool,
    /// Make the file's directory if it is missing.
    pub make_directory: bool,
}

impl<'a> Save<'a> {
    pub fn requested(call: &'a ModuleContext) -> Result<Self> {
        Ok(Self {
            attributes: Attributes::requested(call)?,
            backup: call.parameters.flag("backup"),
            validate: call.parameters.text("validate").filter(|command| !command.is_empty()),
            unsafe_writes: call.parameters.flag("unsafe_writes"),
            make_directory: false,
        })
    }
}

pub struct HostFile {
    /// Where a link leads, if links were followed.
    pub path: String,
    pub status: Option<Status>,
    /// The link itself, if the path that was asked for is one.
    pub link: Option<Status>,
    pub content: Option<Vec<u8>>,
    pub checksum: Option<String>,
    pub has_directory: bool,
    /// Whether it is a directory or a link to one.
    pub leads_to_directory: bool,
    pub umask: u32,
}

impl HostFile {
    /// Reads a file with its attributes, following links.
    pub async fn read(call: &ModuleContext, path: &str) -> Result<Self> {
        Self::inspect(call, path, true, Content::Read).await
    }

    pub async fn inspect(call: &ModuleContext, path: &str, follow: bool, content: Content) -> Result<Self> {
        if path.is_empty() {
            return Err(Error::input("the path is empty"));
        }
        let question = match content {
            Content::Ignore => String::new(),
            Content::Read => "read".to_owned(),
            Content::Checksum => "checksum".to_owned(),
            // One question for all usual sizes lets the probe be sent before the content is known.
            Content::Compare(..=LARGEST_SMALL_FILE) => "small".to_owned(),
            Content::Compare(size) => size.to_string(),
        };
        let script = concat!(include_str!("status.sh"), include_str!("inspect.sh"));
        let printed = call.probe(&with_arguments(script, &[path, switch(follow), &question])).await?.checked()?.stdout;
        let fields = Fields::parse(&printed);
        let mut file = Self {
            path: fields.line("resolved").unwrap_or_else(|| path.to_owned()),
            status: fields.status("status"),
            link: fields.status("link"),
            content: fields.bytes("content").map(<[u8]>::to_vec),
            checksum: fields.line("checksum").and_then(|line| line.get(..40).map(str::to_owned)),
            has_directory: !fields.has("orphan"),
            leads_to_directory: fields.has("directory"),
            umask: fields.umask(),
        };
        let size = file.status.as_ref().map(|status| status.size);
        if fields.has("unverified") && file.content.as_ref().map(|content| content.len() as u64) != size {
            file.content = Some(file.download(call).await?);
        }
        Ok(file)
    }

    pub fn exists(&self) -> bool {
        self.status.is_some()
    }

    /// Empty for a file that is not there.
    pub fn text(&self) -> Result<&str> {
        let content = self.content.as_deref().unwrap_or_default();
        str::from_utf8(content).map_err(|_| Error::failed(format!("{} is not UTF-8 text", self.path)))
    }

    /// Whether it is known to hold the content with this SHA-1 checksum.
    pub fn has_checksum(&self, checksum: &str) -> bool {
        match &self.content {
            Some(content) => hex::encode(Sha1::digest(content)) == checksum,
            None => self.checksum.as_deref() == Some(checksum),
        }
    }

    async fn download(&self, call: &ModuleContext) -> Result<Vec<u8>> {
        Ok(call.probe(&with_arguments("exec cat <\"$1\"", &[&self.path])).await?.checked()?.stdout)
    }

    /// Gives a file that was [`read`](Self::read) this content and these attributes, if it lacks them.
    pub async fn save(&self, call: &ModuleContext, content: &[u8], save: &Save<'_>) -> Result<ModuleResult> {
        let saved = match self.content.as_deref() == Some(content) {
            true => self.adjust(call, &save.attributes).await,
            false => self.replace(call, Source::Bytes(content), save).await,
        };
        Ok(saved?.0)
    }

    /// Sets attributes and leaves the content. Also returns the status that the file has now.
    pub async fn adjust(
        &self,
        call: &ModuleContext,
        attributes: &Attributes,
    ) -> Result<(ModuleResult, Option<Status>)> {
        let Some(status) = &self.status else { return Ok((ModuleResult::new(false), None)) };
        let changes = attributes.compare(call, &self.path, status, self.umask).await?;
        let mut outcome = ModuleResult::new(!changes.is_empty());
        if call.diff && outcome.changed {
            outcome.diffs.push(changes.diff(&self.path, status));
        }
        let status = changes.apply(call, &self.path, status).await?;
        outcome.warnings = changes.warnings;
        Ok((outcome, Some(status)))
    }

    /// Replaces the file in one step, except under `--check`. Also returns the status that it has now.
    pub async fn replace(
        &self,
        call: &ModuleContext,
        source: Source<'_>,
        save: &Save<'_>,
    ) -> Result<(ModuleResult, Option<Status>)> {
        if self.status.as_ref().is_some_and(|status| ![FileKind::Regular, FileKind::Link].contains(&status.kind)) {
            return Err(Error::failed(format!("{} is not a regular file", self.path)));
        }
        let validate = validation(save.validate)?;
        let mut outcome = ModuleResult::new(true);
        if call.diff {
            outcome.diffs.push(self.content_diff(call, source).await?);
        }
        if call.check {
            return Ok((outcome, self.status.clone()));
        }
        if !self.has_directory && !save.make_directory {
            return Err(Error::failed(format!("Destination directory {} does not exist", path::parent(&self.path))));
        }
        let Output { stdout: printed, stderr, .. } = self.send(call, source, save, &validate).await?;
        let fields = Fields::parse(&printed);
        if let Some(status) = fields.line("rejected") {
            let remarks = lossy(printed.split(|&byte| byte == 0).next().unwrap_or_default());
            let failure = ModuleResult::failure("failed to validate").with("exit_status", status.parse::<i32>().ok());
            return Ok((failure.with("stdout", remarks).with("stderr", lossy(&stderr)), self.status.clone()));
        }
        if let Some(backup) = fields.line("backup") {
            outcome = outcome.with("backup_file", backup);
        }
        let Some(status) = fields.status("status") else { return Ok((outcome, None)) };
        let rest = save.attributes.labels_and_flags().compare(call, &self.path, &status, self.umask).await?;
        Ok((outcome, Some(rest.apply(call, &self.path, &status).await?)))
    }

    async fn send(&self, call: &ModuleContext, source: Source<'_>, save: &Save<'_>, validate: &str) -> Result<Output> {
        let inherited = self.status.as_ref().filter(|status| !status.is_link());
        let adjust = save.attributes.commands_for_new_file(call, inherited, self.umask).await?;
        let size = match source {
            Source::Bytes(bytes) => bytes.len().to_string(),
            Source::Local(_, size) => size.to_string(),
            Source::Remote(_) => String::new(),
        };
        let script = format!(
            "locale=${{LC_ALL-}}\n{STATUS_FUNCTIONS}adjust() {{ {adjust}; }}\nvalidate() {{ LC_ALL=$locale; {validate}; }}\n{}",
            include_str!("replace.sh")
        );
        let [backup, unsafe_writes, make_directory] =
            [save.backup, save.unsafe_writes, save.make_directory].map(switch);
        let arguments = [&self.path, path::parent(&self.path), &size, backup, unsafe_writes, make_directory];
        let script = with_arguments(&script, &arguments);
        source.feed(call, &script).await.map_err(|error| error.within(format_args!("could not replace {}", self.path)))
    }

    async fn content_diff(&self, call: &ModuleContext, source: Source<'_>) -> Result<Diff> {
        let too_large = |size: u64| size > LARGEST_DIFF as u64;
        let before = match (&self.content, &self.status) {
            (Some(content), _) => content.clone(),
            (_, Some(status)) if too_large(status.size) => return Ok(Diff::too_large(&self.path)),
            (_, Some(status)) if status.kind == FileKind::Regular => self.download(call).await?,
            _ => Vec::new(),
        };
        let after = match source {
            Source::Bytes(bytes) => bytes.to_vec(),
            Source::Local(_, size) if too_large(size) => return Ok(Diff::too_large(&self.path)),
            Source::Local(path, _) => std::fs::read(path).map_err(unreadable(path))?,
            Source::Remote(other) => {
                call.script("head -c \"$2\" <\"$1\"", &[other, &(LARGEST_DIFF + 1).to_string()])
                    .await?
                    .checked()?
                    .stdout
            }
        };
        Ok(Diff::of_content(&self.path, &before, &after))
    }
}

/// A boolean as scripts take it.
pub fn switch(on: bool) -> &'static str {
    if on { "yes" } else { "" }
}

/// A `validate` parameter as a command on `"$1"`. As in Ansible, it is split into words and no shell reads it.
fn validation(command: Option<&str>) -> Result<String> {
    let Some(command) = command else { return Ok(":".to_owned()) };
    if !command.contains("%s") {
        return Err(Error::input(format!("validate must contain %s: {command}")));
    }
    let word = |word: &String| {
        let with_path = |part: &str| part.split("%s").map(quote).collect::<Vec<_>>().join("\"$1\"");
        word.split("%%").map(with_path).collect::<Vec<_>>().join("%")
    };
    Ok(format!("exec {}", words(command)?.iter().map(word).collect::<Vec<_>>().join(" ")))
}
