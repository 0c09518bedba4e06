//! Parses systemd unit files: directives, quoting, specifiers and the variables of a command line.

use super::spanned::{Spanned, UNKNOWN};
use super::{Variables, Word, after_character, is_name, next_of, skip};

const BLANKS: &[u8] = b" \t\r\n";

/// Before this release, quotes in a command counted only around a whole word.
const QUOTES_INSIDE_COMMAND_WORDS: u32 = 221;
/// Before this release, quotes in `Environment=` counted only around a whole word.
const QUOTES_INSIDE_ENVIRONMENT_WORDS: u32 = 233;
/// Before this release, continued lines were joined first, and only then were comments dropped.
const COMMENTS_BEFORE_JOINING: u32 = 240;
const INCLUDE_REMOVED: u32 = 246;

/// The `Key=value` lines of a section such as `[Service]`, with continued lines joined. `include` reads the file that an
/// `.include` line names; an included file cannot include another.
pub fn directives(
    file: &Spanned,
    section: &str,
    systemd: u32,
    include: &mut dyn FnMut(&str) -> Option<Spanned>,
) -> Vec<(String, Spanned)> {
    let mut found = Vec::new();
    let mut in_section = false;
    for line in logical_lines(file, systemd) {
        let text = line.text().trim_end();
        if let Some(path) = text.trim_start().strip_prefix(".include ") {
            let included = if systemd < INCLUDE_REMOVED { include(path.trim()) } else { None };
            found.extend(included.iter().flat_map(|file| directives(file, section, systemd, &mut |_| None)));
        } else if text.trim_start().starts_with('[') {
            in_section = text.trim_start() == section;
        } else if let (true, Some((key, _))) = (in_section, text.split_once('=')) {
            found.push((key.trim().to_owned(), line.slice(skip(text, key.len() + 1, BLANKS)..text.len())));
        }
    }
    found
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', ';'])
}

fn logical_lines(file: &Spanned, systemd: u32) -> Vec<Spanned> {
    let text = file.text();
    let mut lines = Vec::new();
    let mut joined = Spanned::default();
    let mut next = text.len() - text.trim_start_matches('\u{feff}').len();
    while next < text.len() {
        let start = next;
        next = next_of(text, start, b"\n") + 1;
        let line = text[start..next - 1].trim_end_matches('\r');
        let end = start + line.len();
        if systemd >= COMMENTS_BEFORE_JOINING && is_comment(line) {
            continue;
        }
        if (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            joined.push(file, start..end - 1);
            joined.push_meaning(" ", &file.slice(end - 1..end));
        } else {
            joined.push(file, start..end);
            lines.push(std::mem::take(&mut joined));
        }
    }
    lines.push(joined);
    lines.retain(|line| !is_comment(line.text()));
    lines
}

/// The words of `ExecStart=`.
pub fn command_words(line: &Spanned, systemd: u32) -> Vec<Word> {
    if systemd < QUOTES_INSIDE_COMMAND_WORDS { wholly_quoted_words(line) } else { words(line) }
}

/// The words of `Environment=`.
pub fn environment_words(line: &Spanned, systemd: u32) -> Vec<Word> {
    if systemd < QUOTES_INSIDE_ENVIRONMENT_WORDS { wholly_quoted_words(line) } else { words(line) }
}

/// Splits as old releases do. A quote inside a word is an ordinary character, and the rest of the line is dropped
/// from a word whose opening quote does not close at its end.
fn wholly_quoted_words(line: &Spanned) -> Vec<Word> {
    let text = line.text();
    let mut words = Vec::new();
    let mut at = skip(text, 0, BLANKS);
    while at < text.len() {
        let start = at;
        let stops: &[u8] = match text.as_bytes()[start] {
            b'"' => b"\\\"",
            b'\'' => b"\\'",
            _ => b"\\ \t\r\n",
        };
        let is_quoted = text[start..].starts_with(['"', '\'']);
        at += usize::from(is_quoted);
        let mut value = Spanned::default();
        loop {
            let stop = next_of(text, at, stops);
            value.push(line, at..stop);
            at = stop;
            if !text[stop..].starts_with('\\') {
                break;
            }
            at = push_escape(line, stop, &mut value);
        }
        if is_quoted {
            if at == text.len() || text.as_bytes().get(at + 1).is_some_and(|next| !BLANKS.contains(next)) {
                break;
            }
            at += 1;
        }
        words.push(Word { value, written: line.slice(start..at).span() });
        at = skip(text, at, BLANKS);
    }
    words
}

/// Splits at blanks, removing quotes and resolving C escapes.
fn words(line: &Spanned) -> Vec<Word> {
    let text = line.text();
    let mut words = Vec::new();
    let mut at = skip(text, 0, BLANKS);
    while at < text.len() {
        let start = at;
        let mut value = Spanned::default();
        let mut quote = None;
        loop {
            let stop = match quote {
                Some(quote) => next_of(text, at, &[quote, b'\\']),
                None => next_of(text, at, b" \t\r\n\"'\\"),
            };
            value.push(line, at..stop);
            at = stop;
            match text.as_bytes().get(stop) {
                Some(b'\\') => at = push_escape(line, stop, &mut value),
                Some(&mark @ (b'"' | b'\'')) => (quote, at) = (quote.xor(Some(mark)), stop + 1),
                _ => break,
            }
        }
        words.push(Word { value, written: line.slice(start..at).span() });
        at = skip(text, at, BLANKS);
    }
    words
}

fn push_escape(line: &Spanned, at: usize, value: &mut Spanned) -> usize {
    let text = line.text();
    let coded = text.get(at + 1..at + 4).and_then(|code| match code.strip_prefix('x') {
        Some(digits) => u8::from_str_radix(digits, 16).ok(),
        None => u8::from_str_radix(code, 8).ok(),
    });
    if let Some(byte) = coded {
        let meaning = if byte.is_ascii() { char::from(byte).to_string() } else { UNKNOWN.to_owned() };
        value.push_meaning(&meaning, &line.slice(at..at + 4));
        return at + 4;
    }
    let end = after_character(text, at + 1);
    let meaning = match &text[at + 1..end] {
        "n" => "\n",
        "t" => "\t",
        "s" => " ",
        itself @ ("\\" | "\"" | "'" | " " | ";") => itself,
        _ => &text[at..end],
    };
    value.push_meaning(meaning, &line.slice(at..end));
    end
}

/// What `%n`, `%H` and the like stand for.
pub struct Specifiers<'a> {
    pub unit: &'a str,
    pub hostname: &'a str,
    pub machine_id: &'a str,
}

impl Specifiers<'_> {
    pub fn resolve(&self, source: &Spanned) -> Spanned {
        let text = source.text();
        let mut resolved = Spanned::default();
        let mut at = 0;
        while at < text.len() {
            let mark = next_of(text, at, b"%");
            resolved.push(source, at..mark);
            at = after_character(text, after_character(text, mark));
            resolved.push_meaning(&self.meaning(&text[mark..at]), &source.slice(mark..at));
        }
        resolved
    }

    fn meaning(&self, specifier: &str) -> String {
        let stem = self.unit.trim_end_matches(".service");
        let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
        match specifier {
            "" => "",
            "%" | "%%" => "%",
            "%n" => self.unit,
            "%N" => stem,
            "%p" => prefix,
            "%i" => instance,
            "%P" => return prefix.replace('-', "/"),
            "%I" => return instance.replace('-', "/"),
            "%j" => prefix.rsplit('-').next().unwrap_or(prefix),
            "%H" => self.hostname,
            "%l" => self.hostname.split('.').next().unwrap_or_default(),
            "%m" => self.machine_id,
            "%t" => "/run",
            "%C" => "/var/cache",
            "%E" => "/etc",
            "%L" => "/var/log",
            "%S" => "/var/lib",
            _ => UNKNOWN,
        }
        .to_owned()
    }
}

/// Expands a command line: a word `$NAME` becomes any number of words, and `${NAME}` is replaced within its word.
pub fn expand(command: Vec<Word>, variables: &Variables) -> Vec<Word> {
    let mut expanded = Vec::new();
    for word in command {
        match word.text().strip_prefix('$').filter(|name| is_name(name)) {
            Some(name) => expanded.extend(variables.get(name).into_iter().flat_map(|variable| words(&variable.value))),
            None => expanded.push(Word { value: substitute(&word.value, variables), written: word.written }),
        }
    }
    expanded
}

fn substitute(word: &Spanned, variables: &Variables) -> Spanned {
    let text = word.text();
    let mut value = Spanned::default();
    let mut at = 0;
    while at < text.len() {
        let mark = next_of(text, at, b"$");
        value.push(word, at..mark);
        let rest = &text[mark..];
        if let Some((name, _)) = rest.strip_prefix("${").and_then(|inner| inner.split_once('}')) {
            at = mark + name.len() + "${}".len();
            if let Some(variable) = variables.get(name) {
                value.push_expansion(&variable.value, &word.slice(mark..at));
            }
        } else if rest.starts_with("$$") {
            at = mark + 2;
            value.push_meaning("$", &word.slice(mark..at));
        } else {
            at = after_character(text, mark);
            value.push(word, mark..at);
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(words: &[Word]) -> Vec<&str> {
        words.iter().map(Word::text).collect()
    }

    #[test]
    fn joins_continued_lines_around_comments() {
        let file = "\u{feff}[Unit]\r\nUser=no\r\n[Service]\r\nExecStart = /a \\\r\n# note\r\n  b\r\nUser=etcd";
        let found = directives(&Spanned::file("unit", file), "[Service]", 252, &mut |_| None);
        assert_eq!(found.iter().map(|(key, _)| key).collect::<Vec<_>>(), ["ExecStart", "User"]);
        assert_eq!(texts(&words(&found[0].1)), ["/a", "b"]);
    }

    fn lines(file: &str, systemd: u32) -> Vec<String> {
        let mut include =
            |path: &str| Some(Spanned::file(path, "User=no\n[Service]\nUser=base\n.include loop\n[Unit]"));
        let found = directives(&Spanned::file("unit", file), "[Service]", systemd, &mut include);
        found.iter().map(|(key, value)| format!("{key}={}", value.text())).collect()
    }

    #[test]
    fn old_releases_join_lines_before_they_drop_comments() {
        let file = "[Service]\n# was \\\nUser=a\nExecStart=/a \\\n# note\nType=b";
        assert_eq!(lines(file, 219), ["ExecStart=/a  # note", "Type=b"]);
        assert_eq!(lines(file, 240), ["User=a", "ExecStart=/a  Type=b"]);
    }

    #[test]
    fn old_releases_follow_one_level_of_includes() {
        let file = "[Service]\nType=a\n.include base\nType=b";
        assert_eq!(lines(file, 219), ["Type=a", "User=base", "Type=b"]);
        assert_eq!(lines(file, 246), ["Type=a", "Type=b"]);
    }

    #[test]
    fn old_releases_remove_quotes_only_around_a_whole_word() {
        let line = Spanned::untraced(r#"A="a" "B=b \"c\"" C='d e' "D"=f E=g"#);
        assert_eq!(texts(&environment_words(&line, 219)), [r#"A="a""#, r#"B=b "c""#, "C='d", "e'"]);
        assert_eq!(texts(&environment_words(&line, 239)), ["A=a", r#"B=b "c""#, "C=d e", "D=f", "E=g"]);
        assert_eq!(texts(&command_words(&Spanned::untraced(r#"--name="é" '' "open\"#), 219)), [r#"--name="é""#, ""]);
    }

    #[test]
    fn expands_as_the_manual_says() {
        let environment = words(&Spanned::untraced(r#"ONE='one' "TWO='two two' too" THREE="#));
        let variables = environment.iter().filter_map(Word::assignment).collect();
        let command = words(&Spanned::untraced(r"${TWO} ${THREE} $TWO $THREE x$ONE $$ONE a\x20b"));
        assert_eq!(
            texts(&expand(command, &variables)),
            ["'two two' too", "", "two two", "too", "x$ONE", "$ONE", "a b"]
        );
    }

    #[test]
    fn resolves_specifiers() {
        let specifiers = Specifiers { unit: "etcd@main.service", hostname: "a.example", machine_id: "01" };
        assert_eq!(specifiers.resolve(&Spanned::untraced("%p-%i %l %H %m 5%%")).text(), "etcd-main a a.example 01 5%");
        assert!(specifiers.resolve(&Spanned::untraced("%b")).is_unknown());
    }
}
