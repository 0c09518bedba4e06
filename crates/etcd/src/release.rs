//! Opens an etcd release on the operator's machine: a binary, or the archive that etcd publishes. Or names an image.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use flate2::read::GzDecoder;
use quorate_base::error::{Error, Result};
use quorate_planner::plan::{Program, Release};
use quorate_planner::service::version_of_image;
use quorate_planner::version::Version;
use sha2::{Digest, Sha256};

pub(crate) const PROGRAMS: [&str; 3] = ["etcd", "etcdctl", "etcdutl"];
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// Unpacks an archive into `scratch`. `version` is needed only where the binary cannot run on this machine.
pub fn open(path: &Path, version: Option<Version>, scratch: &Path) -> Result<Release> {
    if let Some(image) = path.to_str().filter(|word| is_image_name(word) && !path.exists()) {
        let version = version.or(version_of_image(image)).ok_or_else(|| {
            Error::input(format!("{image} is no file, and as an image it has no version in its tag"))
                .hint("if it is an image of etcd, give its version with --to")
        })?;
        return Ok(Release { version, programs: BTreeMap::new(), image: Some(image.to_owned()) });
    }
    let programs: BTreeMap<_, _> = programs(path, scratch)
        .and_then(|files| files.into_iter().map(|(name, file)| Ok((name, hashed(file)?))).collect())
        .map_err(|cause| Error::input(format!("cannot read {}: {cause}", path.display())))?;
    let etcd =
        programs.get("etcd").ok_or_else(|| Error::input(format!("{} holds no program named etcd", path.display())))?;
    let said = ask_version(&etcd.file);
    if let Some((said, given)) = said.zip(version).filter(|(said, given)| said != given) {
        return Err(Error::input(format!("{} is etcd {said}, not {given}", path.display())));
    }
    let version = said.or(version).ok_or_else(|| {
        Error::input(format!("cannot tell which version of etcd {} is", path.display()))
            .hint("if it is etcd, but cannot be run on this machine, give its version with --to")
    })?;
    Ok(Release { version, programs, image: None })
}

/// As [`open`], which runs the program, but first refuses a file that has another checksum than the one given.
pub fn open_checked(path: &Path, sha256: Option<&str>, version: Option<Version>, scratch: &Path) -> Result<Release> {
    sha256.map_or(Ok(()), |expected| check_sum(path, expected))?;
    open(path, version, scratch)
}

fn check_sum(path: &Path, expected: &str) -> Result<()> {
    if !path.is_file() {
        return Err(Error::input(format!("--sha256 is for a file, and {} is none", path.display()))
            .hint("pin an image by its digest, as in IMAGE:TAG@sha256:DIGEST"));
    }
    let found = hashed(path.to_owned()).map_err(|cause| Error::input(cause).within(path.display()))?.sha256;
    match found.eq_ignore_ascii_case(expected.trim().trim_start_matches("sha256:")) {
        true => Ok(()),
        false => Err(Error::input(format!("{} has the SHA-256 {found}, not {expected}", path.display()))),
    }
}

/// An image must have a tag or a digest, which also tells it from a mistyped path.
fn is_image_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(|character| character.is_ascii_alphanumeric() || "._-/:@".contains(character))
        && word.rsplit('/').next().is_some_and(|name| name.contains(':'))
}

fn programs(path: &Path, scratch: &Path) -> io::Result<BTreeMap<String, PathBuf>> {
    // This is checked first, since opening a named pipe would wait for ever.
    if !std::fs::metadata(path).map(|found| found.is_file() && found.len() >= GZIP.len() as u64)? {
        return Err(io::Error::other("it is neither a program nor an archive"));
    }
    let (mut file, mut magic) = (File::open(path)?, [0; 2]);
    file.read_exact(&mut magic)?;
    if magic != GZIP {
        return Ok(BTreeMap::from([("etcd".to_owned(), std::path::absolute(path)?)]));
    }
    file.rewind()?;
    let (mut archive, mut programs) = (tar::Archive::new(GzDecoder::new(file)), BTreeMap::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = PROGRAMS.into_iter().find(|name| entry.path().is_ok_and(|path| path.ends_with(name)));
        if let Some(name) = name.filter(|_| entry.header().entry_type().is_file()) {
            entry.unpack(scratch.join(name))?;
            programs.insert(name.to_owned(), scratch.join(name));
        }
    }
    // The checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(programs)
}

pub(crate) fn hashed(file: PathBuf) -> io::Result<Program> {
    let (mut opened, mut hasher, mut buffer) = (File::open(&file)?, Sha256::new(), vec![0; 1 << 20]);
    while let length @ 1.. = opened.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(Program { file, sha256: hex::encode(hasher.finalize()) })
}

/// On an architecture that etcd does not support, it runs only if `ETCD_UNSUPPORTED_ARCH` has Go's name for it.
fn ask_version(etcd: &Path) -> Option<Version> {
    let machine = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        other => other,
    };
    let mut command = Command::new(etcd);
    command.arg("--version").env_clear().env("ETCD_UNSUPPORTED_ARCH", machine).stdin(Stdio::null());
    let output = command.output().ok()?;
    Version::reported(&String::from_utf8_lossy(&output.stdout))
}
