//! The one place where the operator's files become text.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use zeroize::Zeroizing;

use crate::error::{Error, Result};
use crate::path::expand_home;

pub const MAX_BYTES: u64 = 256 << 20;

pub fn read(path: &Path) -> Result<String> {
    decode(read_bytes(path)?, path)
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(|cause| unreadable(path, &cause))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
        return Err(too_large(path));
    }
    read_all(file, path)
}

/// Reads a stream of unknown length, such as a pipe, up to the limit.
pub fn read_all(stream: impl Read, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = stream.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| unreadable(path, &cause))?;
    if length as u64 > MAX_BYTES { Err(too_large(path)) } else { Ok(bytes) }
}

pub fn unreadable(path: &Path, cause: &io::Error) -> Error {
    Error::input(format!("cannot read {}: {cause}", path.display()))
}

fn too_large(path: &Path) -> Error {
    Error::input(format!("larger than the limit of {} MiB", MAX_BYTES >> 20)).within(path.display())
}

/// Takes UTF-8, or UTF-16 with a byte-order mark. Drops the mark, and ends every line with `\n`.
pub fn decode(bytes: Vec<u8>, path: &Path) -> Result<String> {
    let mut text = match Encoding::for_bom(&bytes).filter(|(encoding, _)| *encoding != UTF_8) {
        Some((encoding, mark)) => utf16(encoding, &bytes[mark..], path)?,
        // The bytes become the text in place, so a password leaves no second copy.
        None => String::from_utf8(bytes)
            .map_err(|cause| not_text(&cause.as_bytes()[..cause.utf8_error().valid_up_to()], path))?,
    };
    if let Some(position) = text.find('\0') {
        return Err(not_text(&text.as_bytes()[..position], path));
    }
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// As [`decode`], for files such as known_hosts, in which one bad line must not spoil the rest. What is not text is
/// replaced. The file may be a private key, so the result is wiped when it is dropped.
pub fn decode_lossy(bytes: &[u8]) -> Zeroizing<String> {
    let text = Zeroizing::new(UTF_8.decode(bytes).0.into_owned());
    let mut unified = Zeroizing::new(String::with_capacity(text.len() + 1));
    for line in text.lines().flat_map(|line| line.split('\r')) {
        unified.extend([line, "\n"]);
    }
    unified
}

fn utf16(encoding: &'static Encoding, bytes: &[u8], path: &Path) -> Result<String> {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len()).ok_or_else(|| too_large(path))?;
    let mut text = String::with_capacity(capacity);
    match decoder.decode_to_string_without_replacement(bytes, &mut text, true).0 {
        DecoderResult::InputEmpty => Ok(text),
        DecoderResult::Malformed(..) | DecoderResult::OutputFull => Err(not_text(text.as_bytes(), path)),
    }
}

fn not_text(before: &[u8], path: &Path) -> Error {
    let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
    Error::input("this is not UTF-8 text").at(path, line).hint("save the file with the encoding UTF-8")
}

/// Expands a leading `~` and the environment variables that are set, as Ansible does in paths.
pub fn expand_path(path: &str) -> PathBuf {
    let mut pieces = path.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.strip_prefix('{').and_then(|braced| braced.split_once('}')).unwrap_or_else(|| {
            piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len()))
        });
        match std::env::var(name) {
            Ok(value) => expanded.extend([&value, rest]),
            Err(_) => expanded.extend(["$", piece]),
        }
    }
    expand_home(expanded)
}

/// The entries of a directory, sorted by name.
pub fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = directory.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|cause| unreadable(directory, &cause))?;
    paths.sort_unstable_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8]) -> Result<String> {
        decode(bytes.to_vec(), Path::new("hosts"))
    }

    #[test]
    fn marks_and_line_ends_are_dropped() {
        assert_eq!(decoded(b"\xef\xbb\xbfa\r\nb\rc").unwrap(), "a\nb\nc");
        assert_eq!(decoded(b"\xff\xfe\xe9\0\r\0\n\0").unwrap(), "é\n");
        assert_eq!(decoded(b"\xfe\xff\0\xe9").unwrap(), "é");
    }

    #[test]
    fn other_encodings_are_refused_at_their_line() {
        assert_eq!(decoded(b"a\ncaf\xe9\n").unwrap_err().message, "hosts:2: this is not UTF-8 text");
        assert_eq!(decoded(b"a\0b\0").unwrap_err().message, "hosts:1: this is not UTF-8 text");
        assert_eq!(decoded(b"\xff\xfea\0\n\0\x00\xd8b\0").unwrap_err().message, "hosts:2: this is not UTF-8 text");
        assert_eq!(decoded(b"\xff\xfea\0b").unwrap_err().message, "hosts:1: this is not UTF-8 text");
    }

    #[test]
    fn lossy_decoding_keeps_the_good_lines() {
        assert_eq!(*decode_lossy(b"\xef\xbb\xbf# caf\xe9\r\na\rb"), "# caf\u{fffd}\na\nb\n");
        assert_eq!(*decode_lossy(b"\xff\xfea\0"), "a\n");
    }

    #[test]
    fn unset_variables_stay_in_a_path() {
        let path = std::env::var("PATH").unwrap();
        assert_eq!(expand_path("${PATH}/$NOT_SET_ANYWHERE/$"), PathBuf::from(format!("{path}/$NOT_SET_ANYWHERE/$")));
    }
}
