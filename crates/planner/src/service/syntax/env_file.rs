//! systemd's `EnvironmentFile=` format, which resembles shell and is not: it has no expansion, no `export`
//! and no comments after a value. And docker's `--env-file`, which has no quotes either.

use super::spanned::Spanned;
use super::{Variable, Variables, Word, after_character, is_name, next_of, skip};

/// Before this release, a backslash in double quotes escaped any character.
const SHELL_LIKE_ESCAPES: u32 = 241;
/// Before this release, a backslash continued a comment on the next line.
const COMMENTS_END_WITH_THE_LINE: u32 = 254;

pub fn read(file: &Spanned, systemd: u32, variables: &mut Variables) {
    let text = file.text();
    let mut at = skip(text, 0, b" \t\r\n");
    while at < text.len() {
        let start = at;
        if matches!(text.as_bytes()[at], b'#' | b';') {
            at = comment_end(text, at, systemd);
        } else {
            at = next_of(text, at, b"=\r\n");
            if text[at..].starts_with('=') {
                let name = text[start..at].trim_end();
                let (value, end) = value(file, at + 1, systemd);
                if is_name(name) {
                    variables.insert(name.to_owned(), Variable::exported(value, file.slice(start..end).span()));
                }
                at = end;
            }
        }
        at = skip(text, at, b" \t\r\n");
    }
}

/// A name without a value passes on that variable of `outer`.
pub fn read_as_docker(file: &Spanned, outer: &Variables, variables: &mut Variables) {
    let mut next = 0;
    for line in file.text().split_inclusive('\n') {
        let (start, end) = (next, next + line.trim_end_matches(['\r', '\n']).len());
        next += line.len();
        let indent = line.len() - line.trim_start_matches(['\u{feff}', ' ', '\t']).len();
        let value = file.slice(start + indent..end.max(start + indent));
        let word = Word { written: value.span(), value };
        let inherited = || outer.get(word.text()).map(|variable| (word.text().to_owned(), variable.clone()));
        variables.extend(word.assignment().or_else(inherited));
    }
}

fn comment_end(text: &str, mut at: usize, systemd: u32) -> usize {
    let stops: &[u8] = if systemd < COMMENTS_END_WITH_THE_LINE { b"\\\r\n" } else { b"\r\n" };
    loop {
        at = next_of(text, at, stops);
        if !text[at..].starts_with('\\') {
            return at;
        }
        at = after_character(text, at + 1);
    }
}

/// Gives the value that starts at `end`, and where it ends. Quotes count only before the first bare character.
fn value(file: &Spanned, mut end: usize, systemd: u32) -> (Spanned, usize) {
    let text = file.text();
    let mut value = Spanned::default();
    loop {
        let at = skip(text, end, b" \t");
        end = match text.as_bytes().get(at) {
            None | Some(b'\r' | b'\n') => return (value, end),
            Some(b'\'') => {
                let close = next_of(text, at + 1, b"'");
                value.push(file, at + 1..close);
                after_character(text, close)
            }
            Some(b'"') => {
                let close = unescape(file, at + 1, b"\\\"", systemd >= SHELL_LIKE_ESCAPES, &mut value);
                after_character(text, close)
            }
            Some(_) => {
                let line_end = unescape(file, at, b"\\\r\n", false, &mut value);
                let written = text[at..line_end].trim_end_matches([' ', '\t']);
                let blanks = (line_end - at - written.len()).saturating_sub(usize::from(written.ends_with('\\')));
                return (value.slice(0..value.text().len() - blanks), line_end - blanks);
            }
        };
    }
}

/// Copies up to the first of `stops` that no backslash escapes.
fn unescape(file: &Spanned, mut at: usize, stops: &[u8], shell_like: bool, value: &mut Spanned) -> usize {
    let text = file.text();
    loop {
        let stop = next_of(text, at, stops);
        value.push(file, at..stop);
        if !text[stop..].starts_with('\\') {
            return stop;
        }
        at = after_character(text, stop + 1);
        match &text[stop + 1..at] {
            "\n" => {}
            "\r" if !shell_like => {}
            escaped if shell_like && !"\"\\`$".contains(escaped) => value.push(file, stop..at),
            escaped => value.push_meaning(escaped, &file.slice(stop..at)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn a(text: &str, systemd: u32) -> Option<String> {
        let mut variables = Variables::new();
        read(&Spanned::file("file", text), systemd, &mut variables);
        variables.get("A").map(|variable| variable.value.text().to_owned())
    }

    #[test]
    fn follows_systemd_where_it_differs_from_shell() {
        for (text, value) in [
            ("A=1\nA=2", Some("2")),
            ("  A = one two  \r\n", Some("one two")),
            ("A=1 # note\n", Some("1 # note")),
            ("A=\"$B\"'c' d\"e\"\n", Some("$Bcd\"e\"")),
            ("A=one\\\ntwo\\ \n", Some("onetwo ")),
            ("A=\"one\ntwo\"\n", Some("one\ntwo")),
            ("A=\"open", Some("open")),
            ("A=é\\", Some("é")),
            ("A=\nB=1", Some("")),
            ("export A=1\n", None),
            ("\u{feff}A=1\n", None),
            ("; A=1\n# A=2\nA\n", None),
        ] {
            assert_eq!(a(text, 252).as_deref(), value, "{text:?}");
        }
    }

    #[test]
    fn follows_the_hosts_release_of_systemd() {
        assert_eq!(a(r#"A="\d\$""#, 219).unwrap(), "d$");
        assert_eq!(a(r#"A="\d\$""#, 252).unwrap(), r"\d$");
        assert_eq!(a("# note \\\nA=1", 252), None);
        assert_eq!(a("# note \\\nA=1", 255).unwrap(), "1");
    }
}
