//! The operator's own files, on their way to a host.

use std::borrow::Cow;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use quorate_base::effects;
use quorate_base::error::{Error, Result};
use quorate_inventory::Vault;
use sha1::{Digest, Sha1};
use tokio::sync::Mutex;

use super::ModuleContext;
use super::call::unreadable;
use super::host::Source;

/// A larger file is streamed to each host rather than held.
const LARGEST_IN_MEMORY: u64 = 256 * 1024;

/// A file's device, inode and size, and when it last changed.
type Version = (u64, u64, u64, i64, i64);

pub struct LocalFile {
    pub path: PathBuf,
    pub mode: u32,
    size: u64,
    version: Version,
    content: Option<Vec<u8>>,
}

/// Content for a file on a host, with what is needed to tell whether the host has it already.
pub struct Payload<'a> {
    pub source: Source<'a>,
    pub size: u64,
    /// SHA-1.
    pub checksum: String,
}

impl<'a> Payload<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        Self { source: Source::Bytes(bytes), size: bytes.len() as u64, checksum: hex::encode(Sha1::digest(bytes)) }
    }
}

impl LocalFile {
    /// Looks in `files/` along the task's search path.
    pub fn find(call: &ModuleContext, name: &str) -> Result<Self> {
        Self::open(call, &call.scope.find_file("files", name)?)
    }

    /// Decrypts a vaulted file, unless the task says `decrypt: false`.
    pub fn open(call: &ModuleContext, path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).map_err(unreadable(path))?;
        if !metadata.is_file() {
            return Err(Error::input("is not a regular file").within(path.display()));
        }
        let file = File::open(path).map_err(unreadable(path))?;
        let mut content = Vec::new();
        file.take(LARGEST_IN_MEMORY + 1).read_to_end(&mut content).map_err(unreadable(path))?;
        let content = if Vault::is_encrypted(&content) && call.parameters.flag("decrypt") {
            Some(call.vault.read(path)?)
        } else {
            (content.len() as u64 <= LARGEST_IN_MEMORY).then_some(content)
        };
        let version = (metadata.dev(), metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        Ok(Self { path: path.to_owned(), mode: metadata.mode() & 0o7777, size: metadata.len(), version, content })
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        match &self.content {
            Some(content) => Ok(content.into()),
            None => fs::read(&self.path).map(Cow::from).map_err(unreadable(&self.path)),
        }
    }

    pub fn source(&self) -> Source<'_> {
        self.content.as_deref().map_or(Source::Local(&self.path, self.size), Source::Bytes)
    }

    pub async fn payload(&self) -> Result<Payload<'_>> {
        match &self.content {
            Some(content) => Ok(Payload::of(content)),
            None => Ok(Payload { source: self.source(), size: self.size, checksum: self.shared_checksum().await? }),
        }
    }

    /// Computed once for all the hosts that get this version of the file.
    async fn shared_checksum(&self) -> Result<String> {
        static KNOWN: Mutex<BTreeMap<Version, String>> = Mutex::const_new(BTreeMap::new());
        let mut known = KNOWN.lock().await;
        Ok(match known.entry(self.version) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(checksum(&self.path).await?).clone(),
        })
    }
}

/// The SHA-1 checksum of a file of any size.
pub async fn checksum(path: &Path) -> Result<String> {
    effects::permit()?;
    let file = File::open(path).map_err(unreadable(path))?;
    let digest = move || {
        let (mut hasher, mut reader) = (Sha1::new(), io::BufReader::with_capacity(1 << 16, file));
        loop {
            let block = io::BufRead::fill_buf(&mut reader)?;
            if block.is_empty() {
                return Ok(hex::encode(hasher.finalize()));
            }
            hasher.update(block);
            let length = block.len();
            io::BufRead::consume(&mut reader, length);
        }
    };
    tokio::task::spawn_blocking(digest).await.map_err(Error::failed)?.map_err(unreadable(path))
}
