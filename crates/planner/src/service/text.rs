//! Edits the text of a host's file without losing a byte or changing its line endings.

use std::ops::Range;

pub use quorate_base::lossless::{decode, encode};

/// Whether `value` means itself in a shell script, a unit and an environment file, inside quotes or out.
pub fn is_plain(value: &str) -> bool {
    value.bytes().all(|byte| {
        byte.is_ascii_alphanumeric() || matches!(byte, b'+'..=b'/' | b':' | b'=' | b'@' | b'[' | b']' | b'_')
    })
}

pub fn splice(text: &str, range: Range<usize>, replacement: &str) -> String {
    [&text[..range.start], replacement, &text[range.end..]].concat()
}

pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// The start of the line after the one that holds `at`, or else the end.
pub fn next_line(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |newline| at + newline + 1)
}

/// Inserts whole lines at the start of a line or at the end of the text.
pub fn insert_lines(text: &str, at: usize, lines: &str) -> String {
    let opening = if at == 0 || text[..at].ends_with('\n') { "" } else { "\n" };
    let ending = if text[..next_line(text, 0)].ends_with("\r\n") { "\r\n" } else { "\n" };
    splice(text, at..at, &format!("{opening}{lines}\n").replace("\r\n", "\n").replace('\n', ending))
}

pub fn append(text: &str, lines: &str) -> String {
    insert_lines(text, text.len(), lines)
}

pub fn common_prefix(one: &str, other: &str) -> usize {
    one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count()
}

/// The blanks and continued line ends just before `at`.
pub fn gap_before(text: &str, at: usize) -> &str {
    let mut rest = text[..at].trim_end_matches([' ', '\t']);
    while let Some(earlier) = rest.strip_suffix("\\\n").or_else(|| rest.strip_suffix("\\\r\n")) {
        rest = earlier.trim_end_matches([' ', '\t']);
    }
    &text[rest.len()..at]
}

/// What precedes the word at `range` if it has a line to itself: its indent, and any `export`, `Environment=` or YAML
/// dash.
pub fn own_line_lead<'a>(text: &'a str, range: &Range<usize>) -> Option<&'a str> {
    let lead = &text[line_start(text, range.start)..range.start];
    let is_alone = matches!(lead.trim(), "" | "export" | "Environment=" | "-")
        && text[range.end..next_line(text, range.end)].trim().is_empty()
        && !gap_before(text, range.start).contains('\n');
    is_alone.then_some(lead)
}

/// Removes a word with the gap that it leaves, or with its line if it has one to itself.
pub fn remove_word(text: &str, range: Range<usize>) -> String {
    if let Some(lead) = own_line_lead(text, &range) {
        return splice(text, range.start - lead.len()..next_line(text, range.end), "");
    }
    let start = range.start - gap_before(text, range.start).len();
    if start == range.start || start == line_start(text, start) {
        let rest = text[range.end..].trim_start_matches([' ', '\t']);
        return [&text[..range.start], rest].concat();
    }
    splice(text, start..range.end, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_word_leaves_no_gap() {
        for (before, after) in [
            ("a\r\n  export WORD\r\nb", "a\r\nb"),
            ("Environment=WORD b\n", "Environment=b\n"),
            ("a \\\n  WORD \\\n  b\n", "a \\\n  b\n"),
            ("a \\\n  WORD\nb\n", "a\nb\n"),
            ("a\n  WORD b", "a\n  b"),
        ] {
            let start = before.find("WORD").unwrap();
            assert_eq!(remove_word(before, start..start + 4), after);
        }
    }
}
