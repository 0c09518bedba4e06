//! The settings that apply where no variable or keyword does: flags, over `ansible.cfg` and `ANSIBLE_*`.

use std::collections::BTreeSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use quorate_inventory::Config;
use quorate_remote::Secret;

use super::password;

const DEFAULTS: &str = "defaults";
const SSH: &str = "ssh_connection";
const ESCALATION: &str = "privilege_escalation";

/// What the command line says.
#[derive(Clone, Default)]
pub struct Flags {
    pub connection: Option<String>,
    pub user: Option<String>,
    pub private_key: Option<PathBuf>,
    pub forks: Option<NonZeroUsize>,
    pub timeout: Option<NonZeroU32>,
    pub common_arguments: Option<String>,
    pub extra_arguments: Option<String>,
    pub ask_password: bool,
    pub password_file: Option<PathBuf>,
    pub escalate: bool,
    pub become_user: Option<String>,
    pub become_method: Option<String>,
    pub ask_become_password: bool,
    pub become_password_file: Option<PathBuf>,
    /// Whether ssh's SendEnv and SetEnv apply. Tasks expect that, and the etcd commands must not depend on a locale.
    pub sends_environment: bool,
}

#[derive(Clone)]
pub struct Defaults {
    pub connection: Option<String>,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub private_key: Option<String>,
    pub forks: Option<usize>,
    pub timeout: Option<NonZeroU32>,
    pub checks_host_keys: bool,
    pub arguments: Vec<String>,
    pub common_arguments: Vec<String>,
    pub extra_arguments: Vec<String>,
    pub password: Option<Secret>,
    pub escalate: bool,
    pub become_user: Option<String>,
    pub become_method: Option<String>,
    pub become_program: Option<String>,
    pub become_flags: Option<String>,
    pub become_password: Option<Secret>,
    pub sends_environment: bool,
    /// The hosts that the operator says are powered off or fenced.
    pub lost_hosts: BTreeSet<String>,
}

impl Defaults {
    pub fn new(flags: Flags, config: &Config, ask: &dyn Ask) -> Result<Self> {
        let (password, become_password) = passwords(&flags, config, ask)?;
        let text =
            |section, key, variables: &[&str]| config.get(section, key, variables).filter(|text| !text.is_empty());
        let words = |flag: Option<String>, key, variable| {
            let line = flag.or_else(|| config.get(SSH, key, &[variable])).unwrap_or_default();
            shlex::split(&line).ok_or_else(|| Error::input(format!("{key} has a quote that is not closed: {line}")))
        };
        let key_file =
            flags.private_key.or_else(|| config.path(DEFAULTS, "private_key_file", &["ANSIBLE_PRIVATE_KEY_FILE"]));
        let timeout = config.number(DEFAULTS, "timeout", &["ANSIBLE_TIMEOUT"])?;
        let checks_host_keys = config.flag(DEFAULTS, "host_key_checking", &["ANSIBLE_HOST_KEY_CHECKING"])?;
        let escalate = config.flag(ESCALATION, "become", &["ANSIBLE_SUDO", "ANSIBLE_BECOME"])?;
        Ok(Self {
            connection: flags.connection.or_else(|| text(DEFAULTS, "transport", &["ANSIBLE_TRANSPORT"])),
            user: flags.user.or_else(|| text(DEFAULTS, "remote_user", &["ANSIBLE_REMOTE_USER"])),
            port: config.number(DEFAULTS, "remote_port", &["ANSIBLE_REMOTE_PORT"])?,
            private_key: key_file.map(|path| path.to_string_lossy().into_owned()),
            forks: flags.forks.or(config.number(DEFAULTS, "forks", &["ANSIBLE_FORKS"])?).map(NonZeroUsize::get),
            timeout: flags.timeout.or(config.number(SSH, "timeout", &["ANSIBLE_SSH_TIMEOUT"])?).or(timeout),
            checks_host_keys: (config.flag(SSH, "host_key_checking", &["ANSIBLE_SSH_HOST_KEY_CHECKING"])?)
                .or(checks_host_keys)
                .unwrap_or(true),
            arguments: words(None, "ssh_args", "ANSIBLE_SSH_ARGS")?,
            common_arguments: words(flags.common_arguments, "ssh_common_args", "ANSIBLE_SSH_COMMON_ARGS")?,
            extra_arguments: words(flags.extra_arguments, "ssh_extra_args", "ANSIBLE_SSH_EXTRA_ARGS")?,
            password,
            escalate: flags.escalate || escalate.or(config.flag(DEFAULTS, "sudo", &[])?).unwrap_or(false),
            become_user: (flags.become_user)
                .or_else(|| text(ESCALATION, "become_user", &["ANSIBLE_BECOME_USER", "ANSIBLE_SUDO_USER"]))
                .or_else(|| text(DEFAULTS, "sudo_user", &[])),
            become_method: flags
                .become_method
                .or_else(|| text(ESCALATION, "become_method", &["ANSIBLE_BECOME_METHOD"])),
            become_program: text(ESCALATION, "become_exe", &["ANSIBLE_BECOME_EXE"]),
            become_flags: text(ESCALATION, "become_flags", &["ANSIBLE_BECOME_FLAGS"]),
            become_password,
            sends_environment: flags.sends_environment,
            lost_hosts: BTreeSet::new(),
        })
    }
}

/// The login password and the become password.
fn passwords(flags: &Flags, config: &Config, ask: &dyn Ask) -> Result<(Option<Secret>, Option<Secret>)> {
    let file = |flag: &Option<PathBuf>, key, variable| flag.clone().or_else(|| config.path(DEFAULTS, key, &[variable]));
    let asks = |flag: bool, section, key, variable| {
        config.flag(section, key, &[variable]).map(|set| flag || set == Some(true))
    };

    let asks_login = asks(flags.ask_password, DEFAULTS, "ask_pass", "ANSIBLE_ASK_PASS")?;
    let login = match file(&flags.password_file, "connection_password_file", "ANSIBLE_CONNECTION_PASSWORD_FILE") {
        Some(path) if !flags.ask_password => Some(password::read(&path)?),
        _ if asks_login => password::prompt(ask, "SSH password: ")?,
        _ => None,
    };
    let asks_become = asks(flags.ask_become_password, ESCALATION, "become_ask_pass", "ANSIBLE_BECOME_ASK_PASS")?;
    let escalation = match file(&flags.become_password_file, "become_password_file", "ANSIBLE_BECOME_PASSWORD_FILE") {
        Some(path) if !flags.ask_become_password => Some(password::read(&path)?),
        _ if asks_become && asks_login => {
            password::prompt(ask, "BECOME password [defaults to SSH password]: ")?.or(login.clone())
        }
        _ if asks_become => password::prompt(ask, "BECOME password: ")?,
        _ => None,
    };
    Ok((login, escalation))
}
