//! Matching and editing the text of files that need not be UTF-8.

use fancy_regex::Regex;
use quorate_base::error::{Error, Result};

/// Bytes that are not UTF-8 are carried as the last 256 code points, which are for private use.
const ESCAPES: u32 = 0x10_FF00;

/// Text from which [`encode`] gives back exactly these bytes.
pub fn decode(bytes: &[u8]) -> String {
    let escape = |byte: &u8| char::from_u32(ESCAPES + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match u32::from(character) {
                ..ESCAPES => text.push(character),
                _ => text.extend(character.to_string().as_bytes().iter().filter_map(escape)),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

pub fn encode(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character).checked_sub(ESCAPES) {
            Some(byte) => bytes.push(byte as u8),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

pub fn is_match(pattern: &Regex, text: &str) -> Result<bool> {
    pattern.is_match(text).map_err(match_failed)
}

pub fn match_failed(error: fancy_regex::Error) -> Error {
    Error::failed(error).within("the regular expression could not be applied")
}

/// A shell pattern as a regular expression for a whole name.
pub fn glob_pattern(glob: &str) -> String {
    let mut pattern = String::from("(?s)^");
    let mut rest = glob;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let members = rest.strip_prefix('!').unwrap_or(rest);
        // A bracket that comes first is a member.
        let end = members.char_indices().skip(1).find(|&(_, member)| member == ']');
        match (character, end) {
            ('*', _) => pattern.push_str(".*"),
            ('?', _) => pattern.push('.'),
            ('[', Some((end, _))) => {
                pattern.push_str(if rest.starts_with('!') { "[^" } else { "[" });
                pattern.push_str(&regex::escape(&members[..end]).replace(r"\-", "-"));
                pattern.push(']');
                rest = &members[end + 1..];
            }
            _ => pattern.push_str(&regex::escape(character.encode_utf8(&mut [0; 4]))),
        }
    }
    pattern + r"\Z"
}

/// The known name that a mistyped one was probably meant to be.
pub fn suggest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known.map(|name| (strsim::damerau_levenshtein(typed, name), name));
    distances.min().filter(|&(distance, _)| distance <= typed.len().div_ceil(4)).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn any_bytes_survive_a_round_trip(front: Vec<u8>, text: String) {
            let bytes = [&front, text.as_bytes(), "\u{10FF41}".as_bytes()].concat();
            assert_eq!(encode(&decode(&bytes)), bytes);
        }
    }

    #[test]
    fn globs_match_whole_names() {
        let matches = |glob, name| quorate_template::regex(&glob_pattern(glob)).unwrap().is_match(name).unwrap();
        assert!(matches("*.log", "a.log") && !matches("*.log", "a.log.1") && !matches("*.log", "alog"));
        assert!(matches("a[0-9]?", "a1x") && !matches("a[!0-9]", "a1") && matches("[]]", "]") && matches("a[", "a["));
    }
}
