//! ssh_config files.
//!
//! `Host` and `Include` are evaluated here, since a process for each host would cost more than its login. What
//! depends on `Match` or on canonical names is left to `ssh -G`.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_base::path::expand_home;
use quorate_base::quote::quote;
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::arguments::{Arguments, Directive};
use super::settings::KEYWORDS;
use super::{pattern, text};

const SYSTEM_DIRECTORY: &str = "/etc/ssh";
const MOST_INCLUDE_DEPTH: usize = 16;
const MOST_PROCESSES_AT_ONCE: usize = 16;

enum Line {
    Host(Vec<String>),
    Match,
    Include(Vec<Vec<Line>>),
    Set(Directive),
}

type Files = Arc<[Vec<Line>]>;

pub struct Configs {
    /// By the value of `-F`.
    loaded: Mutex<HashMap<Option<String>, Files>>,
    processes: Semaphore,
}

impl Configs {
    pub fn new() -> Self {
        Self { loaded: Mutex::default(), processes: Semaphore::new(MOST_PROCESSES_AT_ONCE) }
    }

    /// All that applies to a host, the strongest first.
    pub async fn directives(&self, host: &str, arguments: &Arguments) -> Result<Vec<Directive>> {
        let mut directives = arguments.directives.clone();
        let files = self.load(&arguments.config_file)?;
        let is_exact = files.iter().all(|file| collect(file, host, &mut directives));
        let canonicalizes = |it: &Directive| it.keyword == "canonicalizehostname" && it.text != "no";
        if is_exact && !directives.iter().any(canonicalizes) {
            return Ok(directives);
        }
        let _turn = self.processes.acquire().await;
        ask_openssh(host, arguments).await
    }

    fn load(&self, chosen: &Option<String>) -> Result<Arc<[Vec<Line>]>> {
        let mut loaded = self.loaded.lock();
        if let Some(files) = loaded.get(chosen) {
            return Ok(files.clone());
        }
        let (user_directory, system_directory) = (expand_home("~/.ssh"), Path::new(SYSTEM_DIRECTORY));
        let files: Arc<[_]> = match chosen.as_deref() {
            Some("none") => Arc::new([]),
            Some(path) => {
                let path = expand_home(path);
                path.metadata().map_err(|cause| unreadable(&path, &cause))?;
                Arc::new([read(&path, &user_directory, 0)?])
            }
            None => Arc::new([
                read(&user_directory.join("config"), &user_directory, 0)?,
                read(&system_directory.join("ssh_config"), system_directory, 0)?,
            ]),
        };
        loaded.insert(chosen.clone(), files.clone());
        Ok(files)
    }
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    Error::input(format!("cannot read the ssh config {}: {cause}", path.display()))
}

/// A file that does not exist is empty. Relative includes start at `base`.
fn read(path: &Path, base: &Path, depth: usize) -> Result<Vec<Line>> {
    let content = text::read_if_present(path).map_err(|cause| unreadable(path, &cause))?;
    let mut lines = Vec::new();
    for (index, text) in content.lines().enumerate() {
        let at_line = |error: Error| error.at(path, index + 1);
        let Some(directive) = Directive::parse(text).map_err(at_line)? else { continue };
        lines.push(match directive.keyword.as_str() {
            "host" => Line::Host(directive.words().map_err(at_line)?),
            "match" => Line::Match,
            "include" if depth == MOST_INCLUDE_DEPTH => {
                return Err(at_line(Error::input(format!("includes nest more than {MOST_INCLUDE_DEPTH} deep"))));
            }
            "include" => {
                let paths = included_paths(&directive, base).map_err(at_line)?;
                Line::Include(paths.iter().map(|path| read(path, base, depth + 1)).collect::<Result<_>>()?)
            }
            "proxycommand" => Line::Set(directive),
            keyword if KEYWORDS.contains(&keyword) => {
                directive.words().map_err(at_line)?;
                Line::Set(directive)
            }
            _ => continue,
        });
    }
    Ok(lines)
}

fn included_paths(directive: &Directive, base: &Path) -> Result<Vec<PathBuf>> {
    let (mut paths, home) = (Vec::new(), expand_home("~"));
    for word in directive.words()? {
        let (directory, rest) = word.strip_prefix("~/").map_or((base, word.as_str()), |rest| (&home, rest));
        let pattern = Path::new(&glob::Pattern::escape(&directory.to_string_lossy())).join(rest);
        paths.extend(glob::glob(&pattern.to_string_lossy()).map_err(Error::input)?.flatten().filter(|it| !it.is_dir()));
    }
    Ok(paths)
}

/// Adds what applies to the host. Gives false if that depends on a `Match`.
fn collect(lines: &[Line], host: &str, directives: &mut Vec<Directive>) -> bool {
    let mut applies = Some(true);
    for line in lines {
        match (line, applies) {
            (Line::Host(patterns), _) => applies = Some(pattern::matches(patterns.iter().map(String::as_str), host)),
            (Line::Match, _) => applies = None,
            (_, Some(false)) => {}
            (Line::Include(files), None) if files.iter().all(Vec::is_empty) => {}
            (_, None) => return false,
            (Line::Set(directive), Some(true)) => directives.push(directive.clone()),
            (Line::Include(files), Some(true)) => {
                if !files.iter().all(|file| collect(file, host, directives)) {
                    return false;
                }
            }
        }
    }
    true
}

async fn ask_openssh(host: &str, arguments: &Arguments) -> Result<Vec<Directive>> {
    let mut command = Command::new("ssh");
    command.arg("-G").args(&arguments.options).args(["--", host]).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.map_err(|cause| {
        Error::input(format!(
            "cannot run ssh, which evaluates Match and CanonicalizeHostname in the ssh config: {cause}"
        ))
    })?;
    if !output.status.success() {
        return Err(Error::input(String::from_utf8_lossy(&output.stderr).trim().replace("\r\n", "; ")).within("ssh -G"));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let directive = |(keyword, value): (&str, &str)| {
        // Values are printed without quotes, so only those that are lists may be split.
        let is_one_word = !matches!(keyword, "proxycommand" | "userknownhostsfile" | "globalknownhostsfile");
        Directive { keyword: keyword.to_owned(), text: if is_one_word { quote(value) } else { value.to_owned() } }
    };
    let all = text.lines().filter_map(|line| line.split_once(' ')).map(directive);
    // The variables of one SetEnv are printed a line each.
    let (set, mut directives): (Vec<_>, Vec<_>) = all.partition(|directive| directive.keyword == "setenv");
    directives.extend(
        set.into_iter().reduce(|first, next| Directive { text: format!("{} {}", first.text, next.text), ..first }),
    );
    Ok(directives)
}
