//! INI inventories.

use std::sync::Arc;

use indexmap::IndexMap;
use quorate_base::error::{Error, Result};

use super::{Reader, literal};
use crate::hosts::{GroupId, UNGROUPED};
use crate::{Value, Vars};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Vars,
    Children,
}

/// A group that was mentioned before its own section.
struct Awaited {
    line: usize,
    parents: Vec<GroupId>,
}

struct Parser<'a, 'b> {
    reader: &'a mut Reader<'b>,
    group: GroupId,
    section: Section,
    awaited: IndexMap<&'a str, Awaited>,
}

pub(super) fn read<'a>(reader: &'a mut Reader, text: &'a str) -> Result<()> {
    let path = reader.path;
    let mut parser = Parser { reader, group: UNGROUPED, section: Section::Hosts, awaited: IndexMap::new() };
    for (content, line) in text.lines().map(str::trim).zip(1..) {
        if !content.is_empty() && !content.starts_with(['#', ';']) {
            parser.line(content, line).map_err(|error| error.at(path, line))?;
        }
    }
    match parser.awaited.iter().min_by_key(|(_, awaited)| awaited.line) {
        Some((name, awaited)) => Err(Error::input(format!("the group `{name}` is not defined"))
            .at(path, awaited.line)
            .hint(format!("check its spelling, or add a [{name}] section, which may be empty"))),
        None => Ok(()),
    }
}

impl<'a> Parser<'a, '_> {
    fn line(&mut self, content: &'a str, line: usize) -> Result<()> {
        if let Some((name, section)) = header(content)? {
            return self.open(name, section, line);
        }
        match self.section {
            Section::Hosts => self.host(content),
            Section::Children => self.child(content, line),
            Section::Vars => {
                let variable = self.variable(content).ok_or_else(|| Error::input("expected name=value"))?;
                self.warn_of_comment(content, &variable, line);
                self.reader.set_group_vars(self.group, [variable])
            }
        }
    }

    fn warn_of_comment(&self, content: &str, (name, value): &(Arc<str>, Value), line: usize) {
        let unparsed = value.as_str().filter(|text| content.ends_with(text));
        if unparsed.is_some_and(|text| text.contains(" # ")) {
            let place = self.reader.path.display();
            self.reader.inventory.ask.warn(&format!(
                "{place}:{line}: as in Ansible, the # and what follows are part of `{name}`; quote the value"
            ));
        }
    }

    fn open(&mut self, name: &'a str, section: Section, line: usize) -> Result<()> {
        let inventory = &mut *self.reader.inventory;
        if section == Section::Vars && !inventory.groups.contains_key(name) {
            self.awaited.entry(name).or_insert(Awaited { line, parents: Vec::new() });
        }
        (self.group, self.section) = (inventory.declare_group(name), section);
        if section != Section::Vars
            && let Some(awaited) = self.awaited.swap_remove(name)
        {
            awaited.parents.into_iter().try_for_each(|parent| inventory.nest(parent, self.group))?;
        }
        Ok(())
    }

    fn child(&mut self, content: &'a str, line: usize) -> Result<()> {
        let name = content.split_whitespace().next().unwrap_or_default();
        if !is_group_name(name) || !is_blank(&content[name.len()..]) {
            return Err(Error::input("expected the name of one group"));
        }
        match self.reader.inventory.groups.get_index_of(name) {
            Some(child) => self.reader.inventory.nest(self.group, child),
            None => {
                self.awaited.entry(name).or_insert(Awaited { line, parents: Vec::new() }).parents.push(self.group);
                Ok(())
            }
        }
    }

    fn host(&mut self, content: &str) -> Result<()> {
        let words = words(content)?;
        let Some((pattern, assignments)) = words.split_first() else { return Ok(()) };
        if pattern.ends_with(':') && !pattern.ends_with("::") || pattern == "---" {
            return Err(Error::input("this looks like YAML, but the file starts as an INI inventory"));
        }
        // The word itself is not shown: it may be the second half of a password.
        let variable = |(word, position): (&String, usize)| {
            self.variable(word).ok_or_else(|| {
                Error::input(format!("expected name=value, but word {position} of the line is not"))
                    .hint("put each host on a line of its own, and quotes around a value that has spaces")
            })
        };
        let vars: Vars = assignments.iter().zip(2..).map(variable).collect::<Result<_>>()?;
        self.reader.hosts(pattern, self.group, &vars)
    }

    fn variable(&self, assignment: &str) -> Option<(Arc<str>, Value)> {
        let (name, text) = assignment.split_once('=').filter(|(name, _)| !name.is_empty())?;
        let value = literal::parse(if self.section == Section::Vars { text.trim() } else { text });
        Some((name.trim().into(), value))
    }
}

/// A host's line can start with a bracket too, as `[::1]:22` and `[a:c].example.com` do.
fn header(content: &str) -> Result<Option<(&str, Section)>> {
    let Some(rest) = content.strip_prefix('[') else { return Ok(None) };
    let (inside, after) = rest.split_once(']').ok_or_else(|| Error::input("this section's [ has no ]"))?;
    if !is_blank(after) {
        return Ok(None);
    }
    let (name, section) = match inside.split_once(':') {
        None => (inside, Section::Hosts),
        Some((name, "hosts")) => (name, Section::Hosts),
        Some((name, "vars")) => (name, Section::Vars),
        Some((name, "children")) => (name, Section::Children),
        Some(_) => return Err(Error::input(format!("[{inside}] must end in :vars or :children, or have no colon"))),
    };
    if !is_group_name(name) {
        return Err(Error::input(format!("the group name in [{inside}] is empty or has a space")));
    }
    Ok(Some((name, section)))
}

fn is_group_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|character: char| character.is_whitespace() || ":]".contains(character))
}

fn is_blank(text: &str) -> bool {
    text.trim_start().chars().next().is_none_or(|first| first == '#')
}

/// Splits as Python's `shlex` does, where, unlike in a shell, `#` starts a comment even inside a word.
fn words(line: &str) -> Result<Vec<String>> {
    let unclosed = || Error::input("a quote is not closed, or the line ends in a backslash");
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, '#') => break,
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '"' | '\'') => (quote, _) = (Some(character), word.get_or_insert_default()),
            (None, _) if character.is_whitespace() => {
                return Err(Error::input(format!("U+{:04X} looks like a space but is none", u32::from(character)))
                    .hint("type a plain space, or put the value in quotes"));
            }
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = characters.next().ok_or_else(unclosed)?;
                let kept = (quote.is_some() && !matches!(escaped, '"' | '\\')).then_some('\\');
                word.get_or_insert_default().extend(kept.into_iter().chain([escaped]));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    if quote.is_some() { Err(unclosed()) } else { Ok(words) }
}
