//! Modules for services, packages, accounts and the system's settings.

mod accounts;
mod packages;
mod program;
mod services;
mod settings;

use super::{Module, ModuleContext, ModuleResult, Parameter};
use crate::error::{Error, Result};

pub static MODULES: &[&Module] = &[
    &accounts::authorized_key::AUTHORIZED_KEY,
    &accounts::getent::GETENT,
    &accounts::group::GROUP,
    &accounts::user::USER,
    &packages::PACKAGE,
    &packages::apt::APT,
    &packages::apt_repository::APT_REPOSITORY,
    &packages::pip::PIP,
    &packages::rpm::DNF,
    &packages::rpm::YUM,
    &services::SERVICE,
    &services::systemd::SYSTEMD,
    &settings::cron::CRON,
    &settings::hostname::HOSTNAME,
    &settings::mount::MOUNT,
    &settings::selinux::SELINUX,
    &settings::sysctl::SYSCTL,
];

const STATE: Parameter = Parameter::text("state").choices(&["present", "absent"]).default("present");

/// A switch that roles often spell out as off, and whose other setting is not implemented.
const fn only_off(name: &'static str) -> Parameter {
    Parameter::text(name).choices(&["no", "false", "False"])
}

fn wants_absent(call: &ModuleContext) -> bool {
    matches!(call.parameters.text("state"), Some("absent" | "removed"))
}

/// Returns these parameters as they were given, or as null.
fn echo(call: &ModuleContext, outcome: ModuleResult, names: &[&str]) -> ModuleResult {
    names.iter().fold(outcome, |outcome, name| outcome.with(name, call.parameters.value(name).cloned()))
}

/// A file's text from its lines.
fn joined(lines: &[impl AsRef<str>]) -> String {
    lines.iter().flat_map(|line| [line.as_ref(), "\n"]).collect()
}

/// Refuses what would add lines of its own to a file that has one entry a line.
fn single_line<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    match text.contains(['\n', '\r', '\0']) {
        true => Err(Error::input(format!("{what} must be a single line"))),
        false => Ok(text),
    }
}
