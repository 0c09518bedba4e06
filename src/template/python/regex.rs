//! Python's `re` on top of fancy-regex.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use fancy_regex::Regex;

use crate::template::fault::{Fault, Outcome};
use crate::template::render::lock;

/// Patterns can be built from data, so the cache starts afresh at this size.
const CACHE_SIZE: usize = 512;

pub fn compile(pattern: &str) -> Outcome<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    if let Some(regex) = lock(&CACHE).get(pattern) {
        return Ok(regex.clone());
    }
    let regex = Regex::new(&translate(pattern));
    let regex =
        Arc::new(regex.map_err(|error| Fault::new(format_args!("bad regular expression '{pattern}': {error}")))?);
    let mut cache = lock(&CACHE);
    if cache.len() == CACHE_SIZE {
        cache.clear();
    }
    cache.insert(pattern.to_owned(), regex.clone());
    Ok(regex)
}

/// Rewrites what the two dialects read differently.
fn translate(pattern: &str) -> String {
    let flags = pattern.split("(?").skip(1).map(|group| group.split([')', ':']).next().unwrap_or_default());
    let multiline =
        flags.filter(|flags| flags.chars().all(|flag| "aimsux".contains(flag))).any(|flags| flags.contains('m'));
    let mut translated = String::with_capacity(pattern.len());
    let mut class_start = None;
    let mut characters = pattern.char_indices();
    while let Some((at, character)) = characters.next() {
        let rest = &pattern[at + character.len_utf8()..];
        match (character, class_start) {
            ('\\', _) => match characters.next().map(|(_, escaped)| escaped) {
                Some('Z') => translated.push_str(r"\z"),
                Some(plain) if matches!(plain, '<' | '>') || !plain.is_ascii() => translated.push(plain),
                Some('0') if !rest[1..].starts_with(|digit: char| digit.is_ascii_digit()) => {
                    translated.push_str(r"\x00")
                }
                escaped => translated.extend(['\\'].into_iter().chain(escaped)),
            },
            ('[', None) => {
                class_start = Some(at + 1 + usize::from(rest.starts_with('^')));
                translated.push('[');
            }
            (']', Some(start)) if at > start => {
                class_start = None;
                translated.push(']');
            }
            ('[' | ']' | '&' | '~', Some(_)) => translated.extend(['\\', character]),
            // In Python it also matches before a last newline.
            ('$', None) if !multiline => translated.push_str(r"(?=\n?\z)"),
            ('{', None) if !is_repetition(rest) => translated.push_str(r"\{"),
            ('{', None) if rest.starts_with(',') => translated.push_str("{0"),
            _ => translated.push(character),
        }
    }
    translated
}

fn is_repetition(after_brace: &str) -> bool {
    let bounds = after_brace.split_once('}').map_or("", |(bounds, _)| bounds);
    !bounds.is_empty() && bounds.splitn(2, ',').all(|bound| bound.bytes().all(|digit| digit.is_ascii_digit()))
}
