//! Modules for services, packages, accounts and the system's settings.

mod accounts;
mod git;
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
    &accounts::known_hosts::KNOWN_HOSTS,
    &accounts::openssh_keypair::OPENSSH_KEYPAIR,
    &accounts::user::USER,
    &git::GIT,
    &packages::PACKAGE,
    &packages::apt::APT,
    &packages::apt_key::APT_KEY,
    &packages::apt_repository::APT_REPOSITORY,
    &packages::deb822_repository::DEB822_REPOSITORY,
    &packages::dpkg::DEBCONF,
    &packages::dpkg::DPKG_SELECTIONS,
    &packages::facts::PACKAGE_FACTS,
    &packages::pip::PIP,
    &packages::rpm::DNF,
    &packages::rpm::YUM,
    &packages::yum_repository::YUM_REPOSITORY,
    &services::SERVICE,
    &services::facts::SERVICE_FACTS,
    &services::systemd::SYSTEMD,
    &settings::acl::ACL,
    &settings::alternatives::ALTERNATIVES,
    &settings::cron::CRON,
    &settings::hostname::HOSTNAME,
    &settings::iptables::IPTABLES,
    &settings::modprobe::MODPROBE,
    &settings::mount::MOUNT,
    &settings::pam_limits::PAM_LIMITS,
    &settings::selinux::SELINUX,
    &settings::sysctl::SYSCTL,
    &settings::timezone::TIMEZONE,
];
