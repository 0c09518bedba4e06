//! What ProxyJump and ProxyCommand ask for.

use std::path::Path;

use quorate_base::error::{Error, Result};
use quorate_base::path::expand_home;

use super::arguments::Arguments;
use super::settings::{Proxy, Settings};
use super::target::Target;

/// How a host's SSH port is reached: directly, through a bastion, or through a ProxyCommand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProxyChain {
    Direct,
    /// `command` is the ProxyCommand from which the bastion was read, if there was one.
    Jump {
        bastion: Target,
        command: Option<String>,
    },
    Command(String),
}

impl ProxyChain {
    pub fn new(settings: &Settings, config_file: Option<&str>) -> Result<Self> {
        let destination = &settings.destination;
        match &settings.proxy {
            None => Ok(Self::Direct),
            Some(Proxy::Jump(hops)) => {
                let bastion = last_hop(&destination.expand(hops, |_| Ok(()))?, config_file, settings)?;
                Ok(Self::Jump { bastion, command: None })
            }
            Some(Proxy::Command(text)) => {
                let command = destination.expand(text, refuse_shell_syntax)?;
                Ok(match bastion_of(&command, settings) {
                    Some(bastion) => Self::Jump { bastion, command: Some(command) },
                    None => Self::Command(command),
                })
            }
        }
    }
}

/// A token may stand inside any kind of quotes, so there is no way to escape its value.
fn refuse_shell_syntax(value: &str) -> Result<()> {
    if !value.starts_with('-') && value.chars().all(|it| it.is_alphanumeric() || "-_.:/@%+,=".contains(it)) {
        return Ok(());
    }
    Err(Error::input(format!("{value:?} cannot go into a ProxyCommand, where a shell would interpret it"))
        .hint("use ProxyJump, which involves no shell"))
}

/// As in OpenSSH, a jump host is set up by the config file alone, and not by the options given for the host behind it.
fn last_hop(hops: &str, config_file: Option<&str>, settings: &Settings) -> Result<Target> {
    let (earlier, hop) = hops.rsplit_once(',').map_or((None, hops), |(earlier, hop)| (Some(earlier), hop));
    let address = hop.strip_prefix("ssh://").unwrap_or(hop);
    let (user, address) = split_user(address);
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (address, None),
    };
    if host.is_empty() {
        return Err(Error::input(format!("ProxyJump {hops:?} lacks a host name")));
    }
    let options = [("-l", user), ("-p", port), ("-J", earlier), ("-F", config_file)];
    let arguments =
        options.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?.to_owned()])).flatten();
    Ok(target(host.trim_start_matches('[').trim_end_matches(']'), arguments.collect(), settings))
}

/// Recognises `ssh -W host:port bastion` and `ssh bastion nc host port`, so that all hosts share one connection to
/// the bastion rather than trip its limit on logins.
fn bastion_of(command: &str, settings: &Settings) -> Option<Target> {
    if command.contains(['$', '`', ';', '|', '&', '<', '>', '(', '*', '\n']) {
        return None;
    }
    let words = shlex::split(command)?;
    let (program, words) = words.split_first()?;
    let words: Vec<_> = words.iter().map(|word| expand_home(word).to_string_lossy().into_owned()).collect();
    let Arguments { forward_to, operands, mut options, .. } = Arguments::parse(&words).ok()?;
    let (bastion, remote_command) = operands.split_first()?;
    let (host, port) = (&settings.destination.host, settings.destination.port);
    let reaches_host = match forward_to {
        Some(address) => {
            remote_command.is_empty() && [format!("{host}:{port}"), format!("[{host}]:{port}")].contains(&address)
        }
        None => remote_command.join(" ") == format!("nc {host} {port}"),
    };
    if Path::new(program).file_name()? != "ssh" || !reaches_host || bastion.contains("://") {
        return None;
    }
    let (user, bastion) = split_user(bastion);
    options.extend(user.into_iter().flat_map(|user| ["-l".to_owned(), user.to_owned()]));
    Some(target(bastion, options, settings))
}

fn split_user(address: &str) -> (Option<&str>, &str) {
    address.rsplit_once('@').map_or((None, address), |(user, host)| (Some(user), host))
}

fn target(host: &str, arguments: Vec<String>, behind: &Settings) -> Target {
    Target {
        host: host.to_owned(),
        arguments,
        password: None,
        default_timeout: behind.timeout,
        tcp_timeout: None,
        sends_environment: false,
    }
}
