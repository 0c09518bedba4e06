//! Modules for services, packages, accounts and the system's settings.

mod accounts;
mod packages;
mod program;
mod services;
mod settings;
mod shared;

use super::Module;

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
