//! A host's settings, as the arguments that Ansible would give to `ssh`.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate_base::error::{Error, Result};
use quorate_remote::{Connection, Connector, LoginError, Target};

use super::Keywords;
use super::defaults::Defaults;
use super::variables::Variables;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Allows for the SYNs that TCP sends after 0, 1 and 3 s. A kernel answers those however slow its sshd is.
const LOST_HOST_TCP_TIMEOUT: Duration = Duration::from_secs(4);

/// How to reach a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectionParams {
    pub(super) host: Arc<str>,
    pub(super) endpoint: Endpoint,
}

/// Hosts with equal endpoints share a connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Endpoint {
    Local { timeout: Duration },
    Ssh(Target),
}

impl ConnectionParams {
    pub(super) fn new(host: &str, variables: &Variables, keywords: &Keywords, defaults: &Defaults) -> Result<Self> {
        Ok(Self { host: host.into(), endpoint: Endpoint::new(host, variables, keywords, defaults)? })
    }

    /// `None` for the local connection.
    pub fn ssh_target(&self) -> Option<&Target> {
        if let Endpoint::Ssh(target) = &self.endpoint { Some(target) } else { None }
    }

    pub fn is_same_login(&self, other: &Self) -> bool {
        self.endpoint == other.endpoint
    }

    pub(super) async fn log_in(self, connector: Connector) -> Result<Connection, LoginError> {
        let target = match &self.endpoint {
            Endpoint::Local { timeout } => return Ok(Connection::local(*timeout)),
            Endpoint::Ssh(target) => target,
        };
        let (host, address, began) = (&*self.host, &target.host, Instant::now());
        tracing::debug!(host, address, "login started");
        let connection = connector.connect(target).await;
        let (outcome, elapsed_ms) = (LoginError::outcome(&connection), began.elapsed().as_millis());
        tracing::info!(host, address, outcome, elapsed_ms, "login");
        connection
    }
}

impl Endpoint {
    fn new(host: &str, variables: &Variables, keywords: &Keywords, defaults: &Defaults) -> Result<Self> {
        let seconds = variables
            .parsed(&["ansible_ssh_timeout", "ansible_timeout"], "a number of seconds", |it| it.parse().ok())?;
        let timeout = seconds.or(defaults.timeout).map(|seconds: NonZeroU32| Duration::from_secs(seconds.get().into()));
        let kind = variables.text(&["ansible_connection"])?;
        let kind = kind.as_ref().or(keywords.connection.as_ref()).or(defaults.connection.as_ref());
        match kind.map_or("ssh", |kind| short_name(kind)) {
            "local" => Ok(Self::Local { timeout: timeout.unwrap_or(DEFAULT_TIMEOUT) }),
            "ssh" | "smart" | "paramiko" | "paramiko_ssh" => {
                let password = variables.secret(&["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"])?;
                Ok(Self::Ssh(Target {
                    host: variables.text(&["ansible_ssh_host", "ansible_host"])?.unwrap_or_else(|| host.to_owned()),
                    arguments: arguments(variables, keywords, defaults, timeout)?,
                    password: password.or_else(|| defaults.password.clone()),
                    default_timeout: DEFAULT_TIMEOUT,
                    tcp_timeout: defaults.lost_hosts.contains(host).then_some(LOST_HOST_TCP_TIMEOUT),
                    sends_environment: defaults.sends_environment,
                }))
            }
            other => {
                Err(Error::input(format!("the connection type {other:?} is not supported")).hint("use ssh or local"))
            }
        }
    }
}

/// A plugin's name without its collection.
pub fn short_name(plugin: &str) -> &str {
    plugin.strip_prefix("ansible.builtin.").or_else(|| plugin.strip_prefix("ansible.legacy.")).unwrap_or(plugin)
}

/// In Ansible's order, which matters because ssh keeps the first value that it is given.
fn arguments(
    variables: &Variables,
    keywords: &Keywords,
    defaults: &Defaults,
    timeout: Option<Duration>,
) -> Result<Vec<String>> {
    let words =
        |name, default: &Vec<String>| variables.words(&[name]).map(|words| words.unwrap_or_else(|| default.clone()));
    let checks_host_keys = variables.switch(&["ansible_ssh_host_key_checking", "ansible_host_key_checking"])?;
    let port =
        variables.parsed(&["ansible_ssh_port", "ansible_port"], "a port number", |text| text.parse::<u16>().ok())?;
    let key_file = variables.text(&["ansible_ssh_private_key_file", "ansible_private_key_file"])?;
    let user = variables.text(&["ansible_ssh_user", "ansible_user"])?;
    let options = [
        ("-o", (!checks_host_keys.unwrap_or(defaults.checks_host_keys)).then(|| "StrictHostKeyChecking=no".to_owned())),
        ("-p", port.or(keywords.port).or(defaults.port).map(|port| port.to_string())),
        ("-i", key_file.or_else(|| defaults.private_key.clone())),
        ("-l", user.or_else(|| keywords.remote_user.clone()).or_else(|| defaults.user.clone())),
        ("-o", timeout.map(|timeout| format!("ConnectTimeout={}", timeout.as_secs()))),
    ];
    let mut arguments = words("ansible_ssh_args", &defaults.arguments)?;
    arguments.extend(options.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten());
    arguments.extend(words("ansible_ssh_common_args", &defaults.common_arguments)?);
    arguments.extend(words("ansible_ssh_extra_args", &defaults.extra_arguments)?);
    Ok(arguments)
}
