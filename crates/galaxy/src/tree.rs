//! Unpacks and copies what was fetched, and moves it into place.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use quorate_base::error::{Error, Result};
use quorate_base::words::bytes;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::fetch::{self, CurlSettings};
use crate::requirements::Source;

/// The most that an archive may hold, packed or unpacked.
pub const LARGEST: u64 = 1 << 30;

/// A private folder on the file system of the destination. It goes when this is dropped.
pub struct Staging(TempDir);

impl Staging {
    pub fn beside(destination: &Path) -> Result<Self> {
        let made = fs::create_dir_all(destination).and_then(|()| TempDir::with_prefix_in(".quorate-", destination));
        made.map(Self).map_err(failed_at(destination))
    }

    pub fn archive(&self) -> PathBuf {
        self.0.path().join("archive")
    }

    pub fn files(&self) -> PathBuf {
        self.0.path().join("files")
    }

    /// Fills [`files`](Self::files) from anything but a Galaxy server.
    pub fn fill(&self, source: &Source, revision: Option<&str>, settings: &CurlSettings) -> Result<()> {
        match source {
            Source::Git(url) => fetch::checkout(url.split('#').next().unwrap_or(url), revision, &self.files()),
            Source::Path(path) if path.is_dir() => copy(path, &self.files()).map_err(failed_at(path)),
            Source::Path(path) => self.unpack(path).map_err(|error| error.within(path.display())),
            Source::Url(url) | Source::Galaxy(url) => {
                self.download(url, settings)?;
                self.unpack(&self.archive()).map_err(|error| error.within(fetch::public(url)))
            }
        }
    }

    pub fn download(&self, url: &str, settings: &CurlSettings) -> Result<()> {
        match fetch::download(url, settings, &self.archive())? {
            true => Ok(()),
            false => Err(Error::failed(format!("there is nothing at {}", fetch::public(url)))),
        }
    }

    /// The tar crate writes nothing outside the folder, whatever names and links the archive has.
    pub fn unpack(&self, archive: &Path) -> Result<()> {
        let mut start = [0; 2];
        let file =
            File::open(archive).and_then(|mut file| file.read_exact(&mut start)).and_then(|()| File::open(archive));
        let file = file.map_err(Error::input)?;
        let stream: Box<dyn Read> =
            if start == [0x1f, 0x8b] { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut archive = tar::Archive::new(stream.take(LARGEST));
        let unpacked = archive.unpack(self.files());
        if archive.into_inner().limit() == 0 {
            return Err(Error::input(format!("the archive holds more than {}", bytes(LARGEST))));
        }
        unpacked.map_err(|cause| Error::input(format!("this is not a whole tar or tar.gz archive: {cause}")))
    }

    /// `folder` is within [`files`](Self::files). What was at the destination is put back if the move fails.
    pub fn install(&self, folder: &Path, destination: &Path) -> Result<()> {
        let old = tempfile::tempdir_in(self.0.path()).map_err(failed_at(destination))?;
        let old = old.path().join("old");
        let replace = || {
            fs::create_dir_all(destination.parent().unwrap_or(destination))?;
            let is_taken = destination.symlink_metadata().is_ok();
            if is_taken {
                fs::rename(destination, &old)?;
            }
            fs::rename(folder, destination).inspect_err(|_| drop(is_taken.then(|| fs::rename(&old, destination))))
        };
        replace().map_err(failed_at(destination))
    }
}

/// Refuses a link that leads out of the folder, through which a role could read or send any of the operator's files.
pub fn check_links(folder: &Path) -> Result<()> {
    let root = folder.canonicalize().map_err(failed_at(folder))?;
    for entry in WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.path_is_symlink()) {
        let target = fs::read_link(entry.path()).map_err(failed_at(entry.path()))?;
        // A link to nothing is judged by how far up it goes.
        let climbs = || target.components().filter(|part| part.as_os_str() == "..").count() >= entry.depth();
        let leaves = entry.path().canonicalize().map_or_else(|_| climbs(), |end| !end.starts_with(&root));
        if target.is_absolute() || leaves {
            let name = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            return Err(Error::input(format!(
                "{} is a link to {}, outside the package",
                name.display(),
                target.display()
            )));
        }
    }
    Ok(())
}

/// Leaves out git's files, and the destination if it is inside the source.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let destination = to.ancestors().nth(2).unwrap_or(to).canonicalize()?;
    let from = from.canonicalize()?;
    let is_wanted = |entry: &walkdir::DirEntry| entry.file_name() != ".git" && entry.path() != destination;
    for entry in WalkDir::new(&from).into_iter().filter_entry(is_wanted) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(&from).map_err(io::Error::other)?);
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(copy)?,
            kind if kind.is_symlink() => std::os::unix::fs::symlink(fs::read_link(entry.path())?, copy)?,
            kind if kind.is_file() => drop(fs::copy(entry.path(), copy)?),
            _ => {}
        }
    }
    Ok(())
}

pub fn failed_at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::failed(cause).within(path.display())
}
