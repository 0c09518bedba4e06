//! Python's `re` on top of fancy-regex.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fancy_regex::{Captures, Regex};
use parking_lot::Mutex;

use crate::call::Call;
use crate::error::{Outcome, TemplateError, fail};

/// Patterns can be built from data, so the cache starts afresh at this size.
const CACHE_SIZE: usize = 512;

pub fn compile(pattern: &str) -> Outcome<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    if let Some(regex) = CACHE.lock().get(pattern) {
        return Ok(regex.clone());
    }
    let regex = Regex::new(&translate(pattern));
    let regex = Arc::new(
        regex.map_err(|error| TemplateError::new(format_args!("bad regular expression '{pattern}': {error}")))?,
    );
    let mut cache = CACHE.lock();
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

/// Compiles a pattern with the flags that a filter's `ignorecase` and `multiline` ask for.
pub fn from_call(call: &Call<'_>, pattern: &str) -> Outcome<Arc<Regex>> {
    let flag = |name, flag| Ok::<_, TemplateError>(if call.flag(name)? { flag } else { "" });
    compile(&[flag("ignorecase", "(?i)")?, flag("multiline", "(?m)")?, pattern].concat())
}

/// Every match. As in Python, and not in Rust, an empty one may directly follow one that is not empty.
pub fn matches<'a>(regex: &Regex, text: &'a str) -> impl Iterator<Item = Outcome<(Range<usize>, Captures<'a, str>)>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let captures = match regex.captures_from_pos(text, next.take()?).transpose()? {
            Ok(captures) => captures,
            Err(error) => return Some(Err(TemplateError::new(error))),
        };
        let span = captures.get(0)?.range();
        next = if span.is_empty() {
            text[span.end..].chars().next().map(|letter| span.end + letter.len_utf8())
        } else {
            Some(span.end)
        };
        Some(Ok((span, captures)))
    })
}

pub fn group_index(regex: &Regex, name: &str) -> Outcome<usize> {
    let index = name.parse().ok().or_else(|| regex.capture_names().position(|own| own == Some(name)));
    index
        .filter(|index| *index < regex.captures_len())
        .ok_or_else(|| TemplateError::new(format_args!("the pattern has no group {name}")))
}

/// The second argument of `re.sub`.
pub struct Replacement(Vec<Part>);

enum Part {
    Text(String),
    Group(usize),
}

impl Replacement {
    pub fn parse(mut source: &str, regex: &Regex) -> Outcome<Self> {
        let mut parts = Vec::new();
        while let Some((text, escape)) = source.split_once('\\') {
            let (part, rest) = Self::escape(escape, regex)?;
            parts.extend([Part::Text(text.into()), part]);
            source = rest;
        }
        parts.push(Part::Text(source.into()));
        Ok(Self(parts))
    }

    fn escape<'a>(source: &'a str, regex: &Regex) -> Outcome<(Part, &'a str)> {
        if let Some((name, rest)) = source.strip_prefix("g<").and_then(|named| named.split_once('>')) {
            return Ok((Part::Group(group_index(regex, name)?), rest));
        }
        let leading = |radix, most| source.chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        let (length, part) = match source.chars().next() {
            Some('0'..='7') if source.starts_with('0') || leading(8, 3) == 3 => {
                let code = u8::from_str_radix(&source[..leading(8, 3)], 8).map_err(TemplateError::new)?;
                (leading(8, 3), Part::Text(char::from(code).into()))
            }
            Some('1'..='9') => (leading(10, 2), Part::Group(group_index(regex, &source[..leading(10, 2)])?)),
            Some(letter) => match "abfnrtv\\".find(letter) {
                Some(at) => (1, Part::Text("\x07\x08\x0c\n\r\t\x0b\\"[at..=at].into())),
                None if letter.is_ascii_alphabetic() => {
                    return fail(format_args!("bad escape \\{letter} in the replacement"));
                }
                None => (0, Part::Text("\\".into())),
            },
            None => return fail("the replacement ends in a backslash"),
        };
        Ok((part, &source[length..]))
    }

    pub fn expand(&self, captures: &Captures<'_, str>, output: &mut String) {
        for part in &self.0 {
            output.push_str(match part {
                Part::Text(text) => text,
                Part::Group(index) => captures.get(*index).map_or("", |found| found.as_str()),
            });
        }
    }
}
