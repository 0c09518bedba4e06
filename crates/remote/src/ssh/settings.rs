//! OpenSSH's options for one host, as typed values.

use std::path::PathBuf;
use std::time::Duration;

use quorate_base::error::{Error, Result};
use quorate_base::path::expand_home;

use super::algorithms::Algorithms;
use super::arguments::Directive;
use super::pattern;
use super::target::Target;
use crate::account::local_user;

/// The options that have an effect.
pub const KEYWORDS: &[&str] = &[
    "addressfamily",
    "canonicalizehostname",
    "certificatefile",
    "ciphers",
    "connecttimeout",
    "forwardagent",
    "globalknownhostsfile",
    "hashknownhosts",
    "hostkeyalgorithms",
    "hostkeyalias",
    "hostname",
    "identitiesonly",
    "identityagent",
    "identityfile",
    "kexalgorithms",
    "macs",
    "port",
    "proxycommand",
    "proxyjump",
    "pubkeyauthentication",
    "revokedhostkeys",
    "sendenv",
    "serveralivecountmax",
    "serveraliveinterval",
    "setenv",
    "stricthostkeychecking",
    "user",
    "userknownhostsfile",
];

const DEFAULT_KEY_FILES: &[&str] = &["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
const DEFAULT_KEEPALIVE: Keepalive = Keepalive { interval: Duration::from_secs(5), count: 5 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    Ask,
    Yes,
    AcceptNew,
    No,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proxy {
    Jump(String),
    /// With its `%` tokens still in it.
    Command(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Keepalive {
    pub interval: Duration,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressFamily {
    Any,
    V4,
    V6,
}

/// Who connects where: what the `%` tokens stand for.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The name that the config was searched for.
    pub alias: String,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub host_key_alias: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub destination: Destination,
    pub address_family: AddressFamily,
    pub proxy: Option<Proxy>,
    pub timeout: Duration,
    pub tcp_timeout: Option<Duration>,
    pub keepalive: Keepalive,
    pub algorithms: Algorithms,
    /// From SendEnv and SetEnv. sshd takes those that its AcceptEnv names.
    pub environment: Vec<(String, String)>,

    pub uses_keys: bool,
    pub key_files: Vec<PathBuf>,
    pub has_chosen_key_files: bool,
    pub certificate_files: Vec<PathBuf>,
    pub agent: Option<PathBuf>,
    pub forwarded_agent: Option<PathBuf>,
    pub identities_only: bool,

    pub strictness: Strictness,
    /// New keys go to the first.
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    pub revoked_keys: Option<PathBuf>,
    pub hashes_names: bool,
}

impl Settings {
    pub fn new(target: &Target, directives: &[Directive]) -> Result<Self> {
        let options = Options(directives);
        let destination = Destination::new(&target.host, &options)?;
        let chosen_timeout = options.time("connecttimeout")?;
        let paths = |words: Vec<String>| -> Result<Vec<PathBuf>> {
            words.iter().filter(|word| *word != "none").map(|word| destination.path(word)).collect()
        };
        let files = |keyword, defaults: &[&str]| {
            paths(options.words(keyword)?.unwrap_or_else(|| defaults.iter().copied().map(str::to_owned).collect()))
        };
        let chosen_key_files = options.every("identityfile")?;
        let has_chosen_key_files = !chosen_key_files.is_empty();
        let agent = agent_socket(options.word("identityagent")?.as_deref().unwrap_or("SSH_AUTH_SOCK"), &destination)?;
        Ok(Self {
            address_family: match options.word("addressfamily")?.as_deref() {
                Some("inet") => AddressFamily::V4,
                Some("inet6") => AddressFamily::V6,
                _ => AddressFamily::Any,
            },
            proxy: options.proxy()?,
            timeout: chosen_timeout.unwrap_or(target.default_timeout),
            tcp_timeout: target.tcp_timeout.filter(|_| chosen_timeout.is_none()),
            keepalive: match options.time("serveraliveinterval")? {
                Some(interval) => Keepalive { interval, count: options.number("serveralivecountmax")?.unwrap_or(3) },
                None => DEFAULT_KEEPALIVE,
            },
            algorithms: Algorithms {
                key_exchange: options.word("kexalgorithms")?,
                host_key: options.word("hostkeyalgorithms")?,
                cipher: options.word("ciphers")?,
                mac: options.word("macs")?,
            },
            environment: options.environment()?,
            uses_keys: !matches!(options.word("pubkeyauthentication")?.as_deref(), Some("no" | "false")),
            key_files: if has_chosen_key_files { paths(chosen_key_files)? } else { files("", DEFAULT_KEY_FILES)? },
            has_chosen_key_files,
            certificate_files: paths(options.every("certificatefile")?)?,
            forwarded_agent: match options.word("forwardagent")?.as_deref() {
                None | Some("no" | "false") => None,
                Some("yes" | "true") => agent.clone(),
                Some(socket) => agent_socket(socket, &destination)?,
            },
            agent,
            identities_only: options.switch("identitiesonly")?,
            strictness: options.strictness()?,
            user_known_hosts: files("userknownhostsfile", &["~/.ssh/known_hosts", "~/.ssh/known_hosts2"])?,
            global_known_hosts: files("globalknownhostsfile", &["/etc/ssh/ssh_known_hosts"])?,
            revoked_keys: files("revokedhostkeys", &[])?.pop(),
            hashes_names: options.switch("hashknownhosts")?,
            destination,
        })
    }
}

impl Destination {
    fn new(alias: &str, options: &Options<'_>) -> Result<Self> {
        let host = options
            .word("hostname")?
            .map_or_else(|| alias.to_owned(), |name| name.replace("%h", alias).replace("%%", "%"));
        Ok(Self {
            alias: alias.to_owned(),
            host: host.trim_start_matches('[').trim_end_matches(']').to_owned(),
            port: options.number("port")?.unwrap_or(22),
            user: options.word("user")?.unwrap_or_else(|| local_user().to_owned()),
            host_key_alias: options.word("hostkeyalias")?,
        })
    }

    /// Replaces `%h` and its like, each value passing through `check`. An unknown token stays as it is.
    pub fn expand(&self, text: &str, check: impl Fn(&str) -> Result<()>) -> Result<String> {
        let mut expanded = String::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            let token = if character == '%' { characters.next() } else { None };
            let value = match token {
                None | Some('%') => {
                    expanded.push(character);
                    continue;
                }
                Some('d') => expand_home("~").display().to_string(),
                Some('h') => self.host.clone(),
                Some('i') => rustix::process::getuid().as_raw().to_string(),
                Some('k') => self.host_key_alias.clone().unwrap_or_else(|| self.alias.clone()),
                Some('l') => rustix::system::uname().nodename().to_string_lossy().into_owned(),
                Some('n') => self.alias.clone(),
                Some('p') => self.port.to_string(),
                Some('r') => self.user.clone(),
                Some('u') => local_user().to_owned(),
                Some(other) => {
                    expanded.extend(['%', other]);
                    continue;
                }
            };
            check(&value)?;
            expanded.push_str(&value);
        }
        Ok(expanded)
    }

    fn path(&self, text: &str) -> Result<PathBuf> {
        Ok(expand_home(self.expand(&expand_environment(text), |_| Ok(()))?))
    }
}

fn agent_socket(setting: &str, destination: &Destination) -> Result<Option<PathBuf>> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    Ok(match setting.strip_prefix('$') {
        Some(name) if !name.starts_with('{') => variable(name),
        _ if setting == "SSH_AUTH_SOCK" => variable(setting),
        _ if setting == "none" => None,
        _ => Some(destination.path(setting)?),
    })
}

/// Replaces `${NAME}` where that variable is set.
fn expand_environment(text: &str) -> String {
    let mut parts = text.split("${");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| {
        let replaced = part.split_once('}').and_then(|(name, rest)| Some(std::env::var(name).ok()? + rest));
        done + &replaced.unwrap_or_else(|| format!("${{{part}"))
    })
}

/// The first value given for an option is the one that counts.
struct Options<'a>(&'a [Directive]);

impl Options<'_> {
    fn words(&self, keyword: &str) -> Result<Option<Vec<String>>> {
        self.0.iter().find(|directive| directive.keyword == keyword).map(Directive::words).transpose()
    }

    fn word(&self, keyword: &str) -> Result<Option<String>> {
        Ok(self.words(keyword)?.and_then(|words| words.into_iter().next()))
    }

    fn every(&self, keyword: &str) -> Result<Vec<String>> {
        let directives = self.0.iter().filter(|directive| directive.keyword == keyword);
        Ok(directives.map(Directive::words).collect::<Result<Vec<_>>>()?.concat())
    }

    fn parsed<T>(&self, keyword: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(word) = self.word(keyword)? else { return Ok(None) };
        let invalid = || Error::input(format!("the ssh option {keyword} must be {expected}, not {word:?}"));
        parse(&word.to_ascii_lowercase()).map(Some).ok_or_else(invalid)
    }

    fn number<T: std::str::FromStr>(&self, keyword: &str) -> Result<Option<T>> {
        self.parsed(keyword, "a number in its range", |word| word.parse().ok())
    }

    fn switch(&self, keyword: &str) -> Result<bool> {
        let value = self.parsed(keyword, "yes or no", |word| match word {
            "yes" | "true" => Some(true),
            "no" | "false" => Some(false),
            _ => None,
        });
        Ok(value?.unwrap_or(false))
    }

    /// `none` and 0 count as not set, so that every wait keeps a bound.
    fn time(&self, keyword: &str) -> Result<Option<Duration>> {
        let seconds = self
            .parsed(keyword, "a time such as 30 or 2m", |word| if word == "none" { Some(0) } else { seconds(word) })?;
        Ok(seconds.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.into())))
    }

    fn strictness(&self) -> Result<Strictness> {
        let value = self.parsed("stricthostkeychecking", "yes, no, ask or accept-new", |word| match word {
            "ask" => Some(Strictness::Ask),
            "yes" | "true" => Some(Strictness::Yes),
            "accept-new" => Some(Strictness::AcceptNew),
            "no" | "off" | "false" => Some(Strictness::No),
            _ => None,
        });
        Ok(value?.unwrap_or(Strictness::Ask))
    }

    /// SendEnv adds up, and a pattern with `-` before it takes back earlier ones. Only the first SetEnv counts.
    fn environment(&self) -> Result<Vec<(String, String)>> {
        let mut patterns = Vec::<String>::new();
        for word in self.every("sendenv")? {
            match word.strip_prefix('-') {
                Some(unwanted) => patterns.retain(|earlier| !pattern::matches([unwanted], earlier)),
                None => patterns.push(word),
            }
        }
        let own = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let sent = own.filter(|(name, _)| pattern::matches(patterns.iter().map(String::as_str), name));
        let set = self.words("setenv")?.unwrap_or_default().into_iter().map(|word| match word.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
            None => Err(Error::input(format!("the ssh option setenv must be NAME=VALUE, not {word:?}"))),
        });
        sent.map(Ok).chain(set).collect()
    }

    /// Of ProxyJump and ProxyCommand, only the one that comes first applies.
    fn proxy(&self) -> Result<Option<Proxy>> {
        match self.0.iter().find(|directive| matches!(directive.keyword.as_str(), "proxyjump" | "proxycommand")) {
            None => Ok(None),
            Some(directive) if directive.text.eq_ignore_ascii_case("none") => Ok(None),
            Some(directive) if directive.keyword == "proxycommand" => Ok(Some(Proxy::Command(directive.text.clone()))),
            Some(_) => Ok(self.word("proxyjump")?.filter(|hops| hops != "none").map(Proxy::Jump)),
        }
    }
}

/// Reads a time such as `90` or `1m30s`.
fn seconds(text: &str) -> Option<u32> {
    text.split_inclusive(|character: char| !character.is_ascii_digit()).try_fold(0_u32, |total, part| {
        let digits = part.trim_end_matches(|character: char| !character.is_ascii_digit());
        let unit = match &part[digits.len()..] {
            "" | "s" => 1,
            "m" => 60,
            "h" => 60 * 60,
            "d" => 24 * 60 * 60,
            _ => return None,
        };
        total.checked_add(digits.parse::<u32>().ok()?.checked_mul(unit)?)
    })
}
