//! Works out what a start script does to etcd's variables and arguments, without running it.

use std::ops::Range;

use super::command_line::{Context, Walk};
use super::host::absolute;
use super::syntax::expansion::{Expander, defaulted_name};
use super::syntax::shell::{self, Item};
use super::syntax::spanned::{Spanned, UNKNOWN};
use super::syntax::{Variable, Variables, Word, is_name};

/// Stops a file that sources itself.
const MOST_SOURCED_FILES: usize = 32;

/// Follows a shell script's assignments and commands without running them.
pub struct Interpreter<'w, 'h> {
    walk: &'w mut Walk<'h>,
    context: Context,
    arguments: Vec<Word>,
    /// The variables as they were when each open branch was entered.
    outside: Vec<Variables>,
    exports_all: bool,
    sourced_files: usize,
}

impl<'w, 'h> Interpreter<'w, 'h> {
    pub fn new(walk: &'w mut Walk<'h>, mut context: Context, arguments: &[Word]) -> Self {
        context.variables.retain(|_, variable| variable.exported);
        Self { walk, context, arguments: arguments.to_vec(), outside: vec![], exports_all: false, sourced_files: 0 }
    }

    /// The context after `set -a; . path`.
    pub fn export_file(mut self, path: &str) -> Context {
        self.exports_all = true;
        self.source(path);
        self.context
    }

    pub fn run(&mut self, script: &Spanned) {
        let mut previous: Vec<Range<usize>> = Vec::new();
        for item in shell::parse(script.text()) {
            match item {
                Item::Enter => self.outside.push(self.context.variables.clone()),
                Item::Leave => self.leave_branch(),
                Item::Command(ranges) => {
                    let words: Vec<Spanned> = ranges.iter().map(|range| script.slice(range.clone())).collect();
                    self.command(&words);
                    let was_tested =
                        |path: &Spanned| previous.iter().any(|word| script.text()[word.clone()] == *path.text());
                    // `[ -f FILE ] && . FILE` leaves no doubt, since whether FILE exists is known.
                    if let ([dot, path], Some(outside)) = (&words[..], self.outside.last_mut())
                        && matches!(dot.text(), "." | "source")
                        && was_tested(path)
                    {
                        outside.clone_from(&self.context.variables);
                    }
                    previous = ranges;
                }
            }
        }
    }

    /// After a branch, the variables that it assigned have unknown values. Those that it unset count as still set.
    fn leave_branch(&mut self) {
        let Some(outside) = self.outside.pop() else { return };
        for (name, inside) in std::mem::replace(&mut self.context.variables, outside) {
            let variable = self.context.variables.entry(name).or_default();
            variable.exported |= inside.exported;
            if variable.written != inside.written {
                variable.doubt = inside.written;
            } else if inside.doubt.is_some() {
                variable.doubt = inside.doubt;
            }
        }
    }

    fn expander(&self) -> Expander<'_> {
        Expander { variables: &self.context.variables, arguments: &self.arguments, hostname: &self.walk.host.name }
    }

    fn fields(&self, words: &[Spanned]) -> Vec<Word> {
        words.iter().flat_map(|word| self.expander().fields(word)).collect()
    }

    fn command(&mut self, words: &[Spanned]) {
        let (assignments, rest) =
            words.split_at(words.iter().take_while(|word| assigned_name(word.text()).is_some()).count());
        let Some((program, operands)) = rest.split_first() else {
            return assignments.iter().for_each(|word| self.assign(word, false));
        };
        match program.text() {
            "export" => operands.iter().for_each(|word| self.assign(word, true)),
            "readonly" | "local" | "declare" => {
                let exports = operands.iter().any(|word| word.text() == "-x");
                operands.iter().for_each(|word| self.assign(word, exports));
            }
            "unset" => operands.iter().for_each(|word| drop(self.context.variables.remove(word.text()))),
            "read" => operands.iter().filter(|word| is_name(word.text())).for_each(|word| self.assign_unknown(word)),
            ":" => operands.iter().for_each(|word| self.assign_default(word)),
            "set" => self.set(operands),
            "eval" => self.lose_track(program),
            builtin @ ("cd" | "." | "source") => {
                let Some(operand) = self.fields(operands).into_iter().next() else { return };
                let path = absolute(&self.context.directory, operand.text());
                match builtin {
                    "cd" => self.context.directory = path,
                    _ if path.contains(UNKNOWN) => self.lose_track(program),
                    _ => self.source(&path),
                }
            }
            _ => {
                let command = self.fields(rest);
                let mut context = self.context.clone();
                context
                    .variables
                    .extend(assignments.iter().filter_map(|word| self.expander().whole(word).assignment()));
                self.walk.command(&command, &context, false);
            }
        }
    }

    /// Takes `NAME=value`, `NAME+=value`, or a bare `NAME` to export.
    fn assign(&mut self, written: &Spanned, exports: bool) {
        let word = self.expander().whole(written);
        if let Some((name, variable)) = word.assignment() {
            self.store(name, variable, exports);
        } else if let Some(name) = assigned_name(written.text()) {
            self.assign_unknown(&written.slice(0..name.len()));
        } else if exports && is_name(word.text()) {
            self.context.variables.entry(word.text().to_owned()).or_default().exported = true;
        } else if word.value.is_unknown() {
            self.lose_track(written);
        }
    }

    /// A command that could set anything is taken to read the operator's `etcd_env_file`, if there is one.
    fn lose_track(&mut self, command: &Spanned) {
        if self.walk.overrides.env_file.is_none() {
            self.context.opaque = command.span();
        }
    }

    fn assign_unknown(&mut self, name: &Spanned) {
        self.store(name.text().to_owned(), Variable::exported(Spanned::untraced(UNKNOWN), name.span()), false);
    }

    fn assign_default(&mut self, word: &Spanned) {
        let Some(name) = defaulted_name(word.text()) else { return };
        if self.context.variables.get(name).is_none_or(|old| old.value.text().is_empty() && old.doubt.is_none()) {
            self.store(name.to_owned(), Variable::exported(self.expander().whole(word).value, word.span()), false);
        }
    }

    fn store(&mut self, name: String, variable: Variable, exports: bool) {
        let exported = exports || self.exports_all || self.context.variables.get(&name).is_some_and(|old| old.exported);
        self.context.variables.insert(name, Variable { exported, ..variable });
    }

    fn set(&mut self, operands: &[Spanned]) {
        let texts: Vec<&str> = operands.iter().map(Spanned::text).collect();
        match texts[..] {
            ["--", ..] if self.outside.is_empty() => self.arguments = self.fields(&operands[1..]),
            ["--", ..] => {
                self.arguments = vec![Word { value: Spanned::untraced(UNKNOWN), written: operands[0].span() }]
            }
            [sign @ ("-o" | "+o"), "allexport"] => self.exports_all = sign == "-o",
            [options, ..] if options.contains('a') => self.exports_all = options.starts_with('-'),
            _ => {}
        }
    }

    fn source(&mut self, path: &str) {
        self.sourced_files += 1;
        if self.sourced_files > MOST_SOURCED_FILES {
            return;
        }
        if let Some(file) = self.walk.read(path) {
            self.run(&file);
        }
        if self.exports_all {
            self.walk.env_files.push(path.to_owned());
        }
    }
}

/// The name in `NAME=value` or `NAME+=value`.
pub fn assigned_name(word: &str) -> Option<&str> {
    word.split_once('=').map(|(name, _)| name.trim_end_matches('+')).filter(|name| is_name(name))
}
