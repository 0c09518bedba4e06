//! Splits a shell script into simple commands, and marks those that may not run.

use std::ops::Range;

use super::{after_character, next_of, skip};

/// A command of a script, or the start or end of a part that may not run.
#[derive(Debug, PartialEq, Eq)]
pub enum Item {
    /// The words of a simple command, without its redirections.
    Command(Vec<Range<usize>>),
    /// The start of a branch, a loop or a function.
    Enter,
    Leave,
}

/// Commands that are not tests, so that what follows their `&&` is meant to run.
const PREPARATIONS: &[&str] = &[".", "cd", "chown", "exec", "export", "mkdir", "set", "source", "ulimit", "umask"];

pub fn parse(text: &str) -> Vec<Item> {
    let mut parser = Parser { text, ..Parser::default() };
    while parser.at < text.len() {
        parser.step();
    }
    parser.end_list();
    parser.items
}

#[derive(Default)]
struct Parser<'a> {
    text: &'a str,
    at: usize,
    items: Vec<Item>,
    words: Vec<Range<usize>>,
    /// Branches that `&&` and `||` opened in the current list.
    alternatives: usize,
    /// The same count for each list that an open compound command interrupted.
    suspended: Vec<usize>,
    open_parentheses: usize,
    /// The delimiters of the here-documents that follow this line.
    documents: Vec<String>,
}

impl Parser<'_> {
    fn step(&mut self) {
        let (text, start) = (self.text, self.at);
        self.at += 1;
        match text.as_bytes()[start..] {
            [b' ' | b'\t', ..] => {}
            [b'\\', b'\n', ..] => self.at += 1,
            [b'#', ..] => self.at = next_of(text, start, b"\n"),
            [b'\n', ..] => {
                // A line may end in `&&`.
                if !self.words.is_empty() || self.items.last() != Some(&Item::Enter) {
                    self.end_list();
                }
                self.skip_documents();
            }
            [b';', b';', ..] => {
                self.at += 1;
                self.end_list();
                self.items.extend([Item::Leave, Item::Enter]);
            }
            [first @ b'&', b'&', ..] | [first @ b'|', b'|', ..] => {
                self.at += 1;
                self.alternative(first == b'&');
            }
            [b'<' | b'>', ..] | [b'&' | b'0'..=b'9', b'>', ..] | [b'0'..=b'9', b'<', ..] => self.redirection(start),
            [b';' | b'&', ..] => self.end_list(),
            [b'|', ..] => self.end_command(),
            [b'(', ..] => {
                // What came before is the name of a function.
                self.words.clear();
                self.open_parentheses += 1;
            }
            [b')', ..] if self.open_parentheses == 0 => self.words.clear(),
            [b')', ..] => {
                self.open_parentheses -= 1;
                self.end_command();
            }
            _ => {
                self.at = word_end(text, start);
                self.word(start..self.at);
            }
        }
    }

    fn word(&mut self, range: Range<usize>) {
        let word = &self.text[range.clone()];
        let names_function = self.words.first().is_some_and(|first| &self.text[first.clone()] == "function");
        if names_function && word == "{" {
            self.words.clear();
        }
        match if self.words.is_empty() { word } else { "" } {
            "if" | "while" | "until" | "{" => self.open(),
            "case" | "for" => {
                self.open();
                self.words.push(range);
            }
            "else" | "elif" => self.items.extend([Item::Leave, Item::Enter]),
            "fi" | "done" | "esac" | "}" => {
                if let Some(alternatives) = self.suspended.pop() {
                    self.items.push(Item::Leave);
                    self.alternatives = alternatives;
                }
            }
            "then" | "do" | "!" => {}
            _ => self.words.push(range),
        }
    }

    fn open(&mut self) {
        self.suspended.push(std::mem::take(&mut self.alternatives));
        self.items.push(Item::Enter);
    }

    fn alternative(&mut self, on_success: bool) {
        let prepares = self.words.first().is_some_and(|first| PREPARATIONS.contains(&&self.text[first.clone()]));
        self.end_command();
        if !(on_success && prepares) {
            self.alternatives += 1;
            self.items.push(Item::Enter);
        }
    }

    fn redirection(&mut self, start: usize) {
        let operator_end = skip(self.text, start + 1, b"<>&|-");
        let operator = &self.text[start..operator_end];
        self.at = operator_end;
        if operator.ends_with("&-") {
            return;
        }
        let target = skip(self.text, operator_end, b" \t");
        self.at = word_end(self.text, target);
        if matches!(operator, "<<" | "<<-") {
            self.documents.push(self.text[target..self.at].replace(['"', '\'', '\\'], ""));
        }
    }

    fn skip_documents(&mut self) {
        for delimiter in std::mem::take(&mut self.documents) {
            for line in self.text[self.at..].split_inclusive('\n') {
                self.at += line.len();
                if line.trim() == delimiter {
                    break;
                }
            }
        }
    }

    fn end_command(&mut self) {
        if !self.words.is_empty() {
            self.items.push(Item::Command(std::mem::take(&mut self.words)));
        }
    }

    fn end_list(&mut self) {
        self.end_command();
        self.items.extend((0..std::mem::take(&mut self.alternatives)).map(|_| Item::Leave));
    }
}

fn word_end(text: &str, mut at: usize) -> usize {
    while at < text.len() && !b" \t\n;&|<>()".contains(&text.as_bytes()[at]) {
        at = construct_end(text, at);
    }
    at
}

/// The index just past the character, escape, quotation or substitution that starts at `start`.
pub fn construct_end(text: &str, start: usize) -> usize {
    let mut closers = Vec::new();
    let mut at = start;
    while at < text.len() {
        let mut next = after_character(text, at);
        match (&text.as_bytes()[at..], closers.last().copied()) {
            ([byte, ..], Some(closer)) if *byte == closer => drop(closers.pop()),
            (_, Some(b'\'')) => {}
            ([b'\\', ..], _) => next = after_character(text, next),
            ([b'$', opener @ (b'(' | b'{'), ..], _) => {
                closers.push(if *opener == b'(' { b')' } else { b'}' });
                next += 1;
            }
            ([b'(', ..], Some(b')')) => closers.push(b')'),
            ([b'\'', ..], Some(b'"')) => {}
            ([quote @ (b'"' | b'\'' | b'`'), ..], _) => closers.push(*quote),
            _ => {}
        }
        at = next;
        if closers.is_empty() {
            break;
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(text: &str) -> String {
        let show = |item| match item {
            Item::Command(words) => {
                format!("{};", words.into_iter().map(|word| &text[word]).collect::<Vec<_>>().join(" "))
            }
            Item::Enter => "<".to_owned(),
            Item::Leave => ">".to_owned(),
        };
        parse(text).into_iter().map(show).collect()
    }

    #[test]
    fn marks_what_may_not_run() {
        for (script, expected) in [
            ("if a; then b\nelse c; fi; d", "<a;b;><c;>d;"),
            ("a &&\n b || { c; d; }\ne", "a;<b;<<c;d;>>>e;"),
            ("cd /x && a", "cd /x;a;"),
            ("case $1 in\netcd) a ;;\n*) b\nesac", "<case $1 in;a;><b;>"),
            ("etcd() {\n a\n}\nfunction f { b; }", "<a;><b;>"),
        ] {
            assert_eq!(outline(script), expected, "{script}");
        }
    }

    #[test]
    fn skips_what_is_not_a_command() {
        assert_eq!(outline("a \\\n b#c >>log 2>&1 9>&- d & # e"), "a b#c d;");
        assert_eq!(outline("cat <<-'END'\netcd\n\tEND\nb"), "cat;b;");
        assert_eq!(outline(r#"a="$(b ")" | c) 'd" e"#), r#"a="$(b ")" | c) 'd" e;"#);
    }
}
