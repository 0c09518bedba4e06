//! Arguments written on one line: `dest=/etc/motd content='hello {{ name }}'`.

use quorate_base::error::{Error, Result};

/// The only keys that are taken out of a command line. Any other `a=b` belongs to the command.
const COMMAND_OPTIONS: &[&str] =
    &["chdir", "creates", "executable", "removes", "stdin", "stdin_add_newline", "strip_empty_ends", "warn"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Pairs {
    pub named: Vec<(String, String)>,
    /// The words that are not pairs, spaced as they were written.
    pub rest: String,
}

pub fn parse(text: &str) -> Result<Pairs> {
    match words(text) {
        (words, true) => Ok(sort(&words, |_| true)),
        (_, false) => Err(Error::input("a quote or a template bracket in the arguments is never closed")),
    }
}

/// An unclosed quote is left for the shell to judge, since it may sit in a comment or a here-document.
pub fn parse_command(text: &str) -> Pairs {
    sort(&words(text).0, |key| COMMAND_OPTIONS.contains(&key))
}

/// Splits `module arguments...`.
pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let length = words(text).0.first().map_or(0, |word| word.text.len());
    (&text[..length], text[length..].trim_start())
}

struct Word<'a> {
    text: &'a str,
    space_after: &'a str,
}

fn sort(words: &[Word<'_>], is_option: impl Fn(&str) -> bool) -> Pairs {
    let mut pairs = Pairs::default();
    for word in words {
        match pair(word.text).filter(|(key, _)| is_option(key)) {
            Some((key, value)) => {
                pairs.named.push((key.to_owned(), unquote(&unescape(value)).to_owned()));
                if word.space_after.contains('\n') && !pairs.rest.is_empty() {
                    pairs.rest.push_str(word.space_after);
                }
            }
            None if word.text == "\\" && word.space_after.starts_with('\n') => {
                pairs.rest.push_str(&word.space_after[1..]);
            }
            None => pairs.rest.extend([word.text, word.space_after]),
        }
    }
    pairs.rest.truncate(pairs.rest.trim_end_matches(' ').len());
    pairs
}

fn pair(word: &str) -> Option<(&str, &str)> {
    let (key, value) = word.split_once('=')?;
    let inside_template = key.matches('{').count() > key.matches('}').count();
    (!key.is_empty() && !key.ends_with('\\') && !key.starts_with(['"', '\'']) && !inside_template)
        .then_some((key, value))
}

/// Also says whether every quote and template bracket was closed.
fn words(text: &str) -> (Vec<Word<'_>>, bool) {
    let is_space = |byte: &u8| matches!(byte, b' ' | b'\n');
    let bytes = text.as_bytes();
    let (mut words, mut quote, mut depth) = (Vec::new(), None, 0_usize);
    let mut at = bytes.iter().take_while(|byte| is_space(byte)).count();
    while at < bytes.len() {
        let start = at;
        while at < bytes.len() && (quote.is_some() || depth > 0 || !is_space(&bytes[at])) {
            at += match bytes[at..] {
                [b'\\', b'"' | b'\'' | b'\\', ..] => 2,
                [b'{', b'{' | b'%', ..] if depth == 0 => {
                    depth += 1;
                    2
                }
                [b'}' | b'%', b'}', ..] if depth > 0 => {
                    depth -= 1;
                    2
                }
                [mark @ (b'"' | b'\''), ..] if depth == 0 => {
                    quote = if quote == Some(mark) { None } else { quote.or(Some(mark)) };
                    1
                }
                _ => 1,
            };
        }
        let end = at;
        at += bytes[at..].iter().take_while(|byte| is_space(byte)).count();
        words.push(Word { text: &text[start..end], space_after: &text[end..at] });
    }
    (words, quote.is_none() && depth == 0)
}

fn unquote(text: &str) -> &str {
    ['"', '\''].iter().find_map(|&mark| text.strip_prefix(mark)?.strip_suffix(mark)).unwrap_or(text)
}

/// Decodes the escapes of a Python string, and leaves any other backslash alone.
fn unescape(text: &str) -> String {
    let mut decoded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        let (character, length) = escape(after).unwrap_or(('\\', 0));
        decoded.push_str(before);
        decoded.push(character);
        rest = &after[length..];
    }
    decoded + rest
}

fn escape(text: &str) -> Option<(char, usize)> {
    let hexadecimal = |digits: usize| {
        let code = text.get(1..=digits).filter(|code| code.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        Some((char::from_u32(u32::from_str_radix(code, 16).ok()?)?, digits + 1))
    };
    let character = match text.chars().next()? {
        'x' => return hexadecimal(2),
        'u' => return hexadecimal(4),
        'U' => return hexadecimal(8),
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        itself @ ('\\' | '\'' | '"') => itself,
        _ => return None,
    };
    Some((character, 1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pairs(named: &[(&str, &str)], rest: &str) -> Pairs {
        Pairs { named: named.iter().map(|&(key, value)| (key.into(), value.into())).collect(), rest: rest.into() }
    }

    #[test]
    fn quotes_and_templates_hold_a_value_together() {
        let parsed = parse(r#"a={{ x | default('p q') }}/y b="it's {{ "z" }}" c='1\n\d' d= {{ e == 1 }}"#).unwrap();
        let named = [("a", "{{ x | default('p q') }}/y"), ("b", r#"it's {{ "z" }}"#), ("c", "1\n\\d"), ("d", "")];
        assert_eq!(parsed, pairs(&named, "{{ e == 1 }}"));
    }

    #[test]
    fn a_command_keeps_its_own_pairs_and_spacing() {
        let parsed = parse_command("chdir=/tmp A=1  make 'creates=x' \\\n  all creates=/out\necho é\n");
        assert_eq!(parsed, pairs(&[("chdir", "/tmp"), ("creates", "/out")], "A=1  make 'creates=x'   all \necho é\n"));
    }

    #[test]
    fn an_unclosed_quote_is_an_error_except_in_a_command() {
        assert!(parse("a='b").is_err());
        assert!(parse("a={{ b").is_err());
        assert_eq!(parse_command("true # don't chdir=x"), pairs(&[], "true # don't chdir=x"));
    }

    proptest! {
        #[test]
        fn no_text_panics(text in r#"[ \n{}%"'\\=axué0]{0,24}"#) {
            let (name, rest) = first_word(&text);
            prop_assert!(name.len() + rest.len() <= text.len());
            prop_assert!(parse_command(&text).named.is_empty());
            prop_assert!(parse(&text).map_or(true, |pairs| pairs.rest.len() <= text.len()));
        }
    }
}
