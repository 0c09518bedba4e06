//! Expands one word of a shell script, as far as that can be done without running anything.

use std::ops::Range;

use super::shell::construct_end;
use super::spanned::{Spanned, UNKNOWN};
use super::{Variables, Word, name_length, next_of, skip};

/// Defaults within defaults are followed this far.
const DEEPEST_NESTING: usize = 8;

/// Expands words with a script's variables and arguments.
pub struct Expander<'a> {
    pub variables: &'a Variables,
    pub arguments: &'a [Word],
    pub hostname: &'a str,
}

#[derive(Default)]
struct Expansion {
    value: Spanned,
    /// The parts of `value` that came from variables outside quotes, in which blanks separate words.
    unquoted: Vec<Range<usize>>,
}

impl Expander<'_> {
    /// Expands an assignment, which stays one word.
    pub fn whole(&self, written: &Spanned) -> Word {
        let mut expansion = Expansion::default();
        self.expand(written, false, 0, &mut expansion);
        Word { value: expansion.value, written: written.span() }
    }

    /// Expands an argument, which may become any number of words.
    pub fn fields(&self, written: &Spanned) -> Vec<Word> {
        if matches!(written.text().trim_matches('"'), "$@" | "${@}" | "$*") {
            return self.arguments.to_vec();
        }
        let mut expansion = Expansion::default();
        self.expand(written, false, 0, &mut expansion);
        let Expansion { value, unquoted } = expansion;
        let is_blank = |at: &usize| value.text().as_bytes()[*at].is_ascii_whitespace();
        let blanks: Vec<usize> = unquoted.into_iter().flatten().filter(is_blank).collect();
        if blanks.is_empty() && !written.text().starts_with('$') {
            return vec![Word { value, written: written.span() }];
        }
        let starts = std::iter::once(0).chain(blanks.iter().map(|blank| blank + 1));
        let ends = blanks.iter().copied().chain([value.text().len()]);
        let fields = starts.zip(ends).filter(|(start, end)| start < end).map(|(start, end)| value.slice(start..end));
        fields.map(|value| Word { written: value.span(), value }).collect()
    }

    fn expand(&self, source: &Spanned, mut quoted: bool, depth: usize, into: &mut Expansion) {
        let text = source.text();
        let mut at = 0;
        while at < text.len() {
            let mark = next_of(text, at, if quoted { b"\"\\$`" } else { b"\"\\$`'" });
            into.value.push(source, at..mark);
            at = match text.as_bytes().get(mark) {
                None => mark,
                Some(b'"') => {
                    quoted = !quoted;
                    mark + 1
                }
                Some(b'\'') => {
                    let close = next_of(text, mark + 1, b"'");
                    into.value.push(source, mark + 1..close);
                    close + 1
                }
                Some(b'\\') => {
                    let end = construct_end(text, mark);
                    match &text[mark + 1..end] {
                        "\n" => {}
                        escaped if quoted && !"\"\\$`".contains(escaped) => into.value.push(source, mark..end),
                        escaped => into.value.push_meaning(escaped, &source.slice(mark..end)),
                    }
                    end
                }
                Some(_) => {
                    let reference = source.slice(mark..reference_end(text, mark));
                    let start = into.value.text().len();
                    into.value.push_expansion(&self.substitute(&reference, depth), &reference);
                    if !quoted {
                        into.unquoted.push(start..into.value.text().len());
                    }
                    mark + reference.text().len()
                }
            };
        }
    }

    fn substitute(&self, reference: &Spanned, depth: usize) -> Spanned {
        let text = reference.text();
        if text == "$" {
            return Spanned::untraced("$");
        }
        if let Some(command) = text.strip_prefix("$(").or_else(|| text.strip_prefix('`')) {
            return Spanned::untraced(match command.trim_end_matches([')', '`']).trim() {
                "hostname" | "uname -n" => self.hostname,
                "hostname -s" => self.hostname.split('.').next().unwrap_or_default(),
                _ => UNKNOWN,
            });
        }
        let Some(inner) = text.strip_prefix("${").and_then(|inner| inner.strip_suffix('}')) else {
            return self.lookup(&text[1..]).unwrap_or_default();
        };
        let (name, modifier) = inner.split_at(name_length(inner));
        let value = self.lookup(name).filter(|value| !(modifier.starts_with(':') && value.text().is_empty()));
        let operator = modifier.strip_prefix(':').unwrap_or(modifier);
        match (operator.bytes().next(), value) {
            (None | Some(b'-' | b'=' | b'?'), Some(value)) => value,
            (None | Some(b'?' | b'+'), None) => Spanned::default(),
            (Some(b'-' | b'='), None) if depth < DEEPEST_NESTING => {
                let mut default = Expansion::default();
                let end = text.len() - 1;
                self.expand(&reference.slice(end + 1 - operator.len()..end), false, depth + 1, &mut default);
                default.value
            }
            _ => Spanned::untraced(UNKNOWN),
        }
    }

    fn lookup(&self, name: &str) -> Option<Spanned> {
        match (self.variables.get(name), name.parse::<usize>()) {
            (Some(variable), _) if variable.doubt.is_none() => Some(variable.value.clone()),
            (None, Ok(position @ 1..)) => self.arguments.get(position - 1).map(|word| word.value.clone()),
            (None, _) if name == "HOSTNAME" => Some(Spanned::untraced(self.hostname)),
            (None, _) if super::is_name(name) && !matches!(name, "HOME" | "PWD" | "USER" | "RANDOM") => None,
            _ => Some(Spanned::untraced(UNKNOWN)),
        }
    }
}

/// The index just past the `$NAME`, `${...}`, `$(...)` or backquoted command at `start`.
fn reference_end(text: &str, start: usize) -> usize {
    match text.as_bytes()[start..] {
        [b'$', b'0'..=b'9' | b'@' | b'*' | b'#' | b'?' | b'!' | b'$', ..] => start + 2,
        [b'$', b'(' | b'{', ..] | [b'`', ..] => construct_end(text, start),
        _ => start + 1 + name_length(&text[start + 1..]),
    }
}

/// The variable that `${NAME:=default}` assigns.
pub fn defaulted_name(word: &str) -> Option<&str> {
    let inner = word[skip(word, 0, b"\"")..].strip_prefix("${")?;
    let (name, modifier) = inner.split_at(name_length(inner));
    modifier.trim_start_matches(':').starts_with('=').then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_as_sh_does() {
        let variables = ["A=one two", "EMPTY="].iter().filter_map(|text| Word::untraced(text).assignment()).collect();
        let expander = Expander { variables: &variables, arguments: &[Word::untraced("x y")], hostname: "h.example" };
        for (word, expected) in [
            ("$A", &["one", "two"][..]),
            (r#"-"$A"'$A'\$"\d""#, &[r"-one two$A$\d"]),
            ("$EMPTY", &[]),
            ("\"$EMPTY\"", &[""]),
            ("\"$@\"", &["x y"]),
            ("${EMPTY:-${NONE-b}}${EMPTY-c}", &["b"]),
            ("$(hostname -s):`date`", &["h:\0"]),
            ("${A%o}", &["\0"]),
        ] {
            let fields = expander.fields(&Spanned::untraced(word));
            assert_eq!(fields.iter().map(Word::text).collect::<Vec<_>>(), expected, "{word}");
        }
    }
}
