//! Whom a shell runs as, and the command that gets there.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::quote::quote;
use zeroize::Zeroizing;

pub(super) const SUDO_PROMPT: &str = "[quorate] sudo password:";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Become {
    /// Stay the user who logged in.
    #[default]
    Login,
    User(BecomeOptions),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BecomeOptions {
    pub method: Method,
    pub user: String,
    pub password: Option<Secret>,
    /// Stands in for `sudo` or `su`; may have several words.
    pub program: Option<Vec<String>>,
    pub flags: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Sudo,
    Su,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sudo => "sudo",
            Self::Su => "su",
        }
    }
}

impl BecomeOptions {
    /// The command line that runs `script` in `/bin/sh` as the other user. A password is asked for on stderr and
    /// read from stdin.
    pub(super) fn command(&self, script: &str) -> String {
        let mut words = self.program.as_deref().map_or_else(|| vec![self.method.name()], as_strs);
        let flags = self.flags.as_deref().map(as_strs);
        let shell_command = format!("/bin/sh -c {}", quote(script));
        match self.method {
            Method::Sudo => {
                let flags = flags.unwrap_or_else(|| vec!["-H"]);
                words.extend(flags.into_iter().filter(|flag| !matches!(*flag, "-n" | "--non-interactive" | "-S")));
                words.extend(if self.password.is_some() { &["-S", "-p", SUDO_PROMPT][..] } else { &["-n"] });
                words.extend(["-u", &self.user, "--", "/bin/sh", "-c", script]);
            }
            Method::Su => {
                words.extend(flags.unwrap_or_default());
                words.extend([&self.user, "-c", &shell_command]);
            }
        }
        words.into_iter().map(quote).join(" ")
    }

    /// Whether the last thing written to stderr asks for the password.
    pub(super) fn is_prompting(&self, stderr: &str) -> bool {
        match self.method {
            // sudo-rs wraps the prompt that it is given: `[sudo: PROMPT] Password: `.
            Method::Sudo => stderr.rsplit('\n').next().is_some_and(|line| line.contains(SUDO_PROMPT)),
            // su's prompt cannot be chosen, and is translated.
            Method::Su => stderr.trim_end_matches(' ').ends_with([':', '：']),
        }
    }
}

fn as_strs(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}

/// A password, which `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<Zeroizing<String>>);

impl Secret {
    pub fn new(text: impl Into<Zeroizing<String>>) -> Self {
        Self(Arc::new(text.into()))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl Hash for Secret {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.reveal().hash(state);
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}
