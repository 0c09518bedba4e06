//! One run of a module for one host, and its ways of reaching that host.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_inventory::Vault;
use quorate_remote::{Connection, Output, Shell, quote};
use quorate_template::{Scope, Templar};
use regex::Regex;

use super::{Parameters, Prober};

/// A task's `async` and `poll`.
#[derive(Clone, Copy, Debug)]
pub struct AsyncOptions {
    pub limit: Duration,
    /// `poll: 0`: start it, and leave it running.
    pub detached: bool,
}

#[derive(Clone)]
pub struct ModuleContext {
    pub parameters: Parameters,
    /// The name in the inventory.
    pub host: Arc<str>,
    /// Absent only for a module that needs no host.
    pub shell: Option<Shell>,
    pub connection: Option<Connection>,
    pub check: bool,
    pub diff: bool,
    pub environment: Vec<(String, String)>,
    /// Where scripts start, if not where the login does.
    pub directory: Option<PathBuf>,
    pub vault: Vault,
    pub templar: Templar,
    pub scope: Scope,
    pub job: Option<AsyncOptions>,
    pub prober: Option<Arc<dyn Prober>>,
}

impl ModuleContext {
    pub fn shell(&self) -> Result<&Shell> {
        self.shell.as_ref().ok_or_else(|| Error::failed("this task has no connection to a host"))
    }

    /// Runs a script with the task's environment.
    pub async fn run(&self, script: &str) -> Result<Output> {
        self.shell()?.run(&self.in_environment(script)?).await
    }

    /// As [`Self::run`], for a script that only reads. It may have been sent early, along with an earlier task's.
    pub async fn probe(&self, script: &str) -> Result<Output> {
        let script = self.in_environment(script)?;
        match &self.prober {
            Some(prober) => prober.probe(self, script).await,
            None => self.shell()?.probe(&script).await,
        }
    }

    /// As [`Self::run`], where the module runs no other script. The probes of later tasks may be sent behind it.
    pub async fn run_alone(&self, script: &str) -> Result<Output> {
        match &self.prober {
            Some(prober) => prober.run(self, self.in_environment(script)?).await,
            None => self.run(script).await,
        }
    }

    /// Whether the module runs only to [predict its first probe](crate::Module::first_probe).
    pub fn is_prediction(&self) -> bool {
        self.shell.is_none() && self.prober.is_some()
    }

    pub async fn run_with(&self, script: &str, input: &[u8]) -> Result<Output> {
        self.shell()?.run_with(&self.in_environment(script)?, input, None).await
    }

    /// Runs a script whose `$1` and so on are the arguments.
    pub async fn script(&self, script: &str, arguments: &[&str]) -> Result<Output> {
        self.run(&with_arguments(script, arguments)).await
    }

    pub fn in_environment(&self, script: &str) -> Result<String> {
        let mut text = String::new();
        if let Some(directory) = &self.directory {
            let _ = writeln!(text, "cd -- {} || exit", quote(&directory.to_string_lossy()));
        }
        for (name, value) in &self.environment {
            if !is_variable_name(name) {
                return Err(Error::input(format!("environment: `{name}` is not a valid variable name")));
            }
            let _ = writeln!(text, "export {name}={}", quote(value));
        }
        text.push_str(script);
        Ok(text)
    }

    /// Expands `~` and the variables that are set on the host, as Ansible does for a path.
    pub async fn expand_path(&self, path: &str) -> Result<String> {
        if path.contains('\0') {
            return Err(Error::input(format!("a path cannot hold a NUL character: {path:?}")));
        }
        match expanding_word(path) {
            Some(word) => self.probe(&format!("printf %s {word}")).await?.text(),
            None => Ok(path.to_owned()),
        }
    }
}

pub fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::input(error).within(path.display())
}

pub fn with_arguments(script: &str, arguments: &[&str]) -> String {
    Script::new().arguments(arguments).code(script).finish()
}

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Splits a command line as Python's `shlex.split` does, in which `#` starts no comment.
pub fn words(line: &str) -> Result<Vec<String>> {
    let unfinished = || Error::input("the command has a quotation or an escape that does not end");
    let (mut words, mut word, mut open_quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (open_quote, character) {
            (None, ' ' | '\t' | '\r' | '\n') => words.extend(word.take()),
            (None, '\'' | '"') => {
                open_quote = Some(character);
                word.get_or_insert_default();
            }
            (Some(open), _) if open == character => open_quote = None,
            (None | Some('"'), '\\') => {
                let escaped = characters.next().ok_or_else(unfinished)?;
                if open_quote.is_some() && !matches!(escaped, '"' | '\\') {
                    word.get_or_insert_default().push('\\');
                }
                word.get_or_insert_default().push(escaped);
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    if open_quote.is_some() { Err(unfinished()) } else { Ok(words) }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// A shell word that expands a leading `~` and the variables that are set, and keeps all else as
/// text. `None` if there is nothing to expand.
pub fn expanding_word(text: &str) -> Option<String> {
    static EXPANSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^~[A-Za-z0-9._-]*(?:/|$)|\$([A-Za-z_][A-Za-z0-9_]*)|\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
            .expect("the pattern is valid")
    });
    if !text.starts_with('~') && !text.contains('$') {
        return None;
    }
    let literal = |text: &str| if text.is_empty() { String::new() } else { quote(text) };
    let (mut word, mut done) = (String::new(), 0);
    for found in EXPANSION.captures_iter(text) {
        let whole = found.get_match();
        word.push_str(&literal(&text[done..whole.start()]));
        done = whole.end();
        let _ = match (found.get(1), found.get(2)) {
            (Some(name), _) => write!(word, "\"${{{0}-\\${0}}}\"", name.as_str()),
            (_, Some(name)) => write!(word, "\"${{{0}-\\${{{0}\\}}}}\"", name.as_str()),
            _ => word.write_str(whole.as_str()),
        };
    }
    (done > 0).then(|| word + &literal(&text[done..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_home_directory_and_set_variables_are_expanded() {
        let cases = [
            ("~/a b", "/home/x/a b"),
            ("~", "/home/x"),
            ("/a/$SET/${SET}x", "/a/v  */v  *x"),
            ("/a/$UNSET/${UNSET}/$(id)/`id`/'$SET'", "/a/$UNSET/${UNSET}/$(id)/`id`/'v  *'"),
        ];
        for shell in ["sh", "bash"] {
            for (path, expected) in cases {
                let script = format!("printf %s {}", expanding_word(path).unwrap());
                let mut command = std::process::Command::new(shell);
                let output = command.args(["-c", &script]).env("HOME", "/home/x").env("SET", "v  *").output().unwrap();
                assert_eq!(lossy(&output.stdout), expected, "{shell}: {script}");
            }
        }
        assert_eq!(expanding_word("/a/~/$(id)/$1"), None);
    }
}
