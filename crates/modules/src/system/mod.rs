//! Modules for services, packages, accounts and the system's settings.

mod accounts;
mod firewall;
mod git;
mod packages;
mod program;
mod selinux;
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
    &firewall::firewalld::FIREWALLD,
    &firewall::iptables::IPTABLES,
    &firewall::ufw::UFW,
    &git::GIT,
    &packages::PACKAGE,
    &packages::apk::APK,
    &packages::apt::APT,
    &packages::apt_key::APT_KEY,
    &packages::apt_repository::APT_REPOSITORY,
    &packages::deb822_repository::DEB822_REPOSITORY,
    &packages::dpkg::DEBCONF,
    &packages::dpkg::DPKG_SELECTIONS,
    &packages::facts::PACKAGE_FACTS,
    &packages::pacman::PACMAN,
    &packages::pip::PIP,
    &packages::rpm::DNF,
    &packages::rpm::YUM,
    &packages::rpm_key::RPM_KEY,
    &packages::yum_repository::YUM_REPOSITORY,
    &packages::zypper::ZYPPER,
    &packages::zypper_repository::ZYPPER_REPOSITORY,
    &selinux::boolean::SEBOOLEAN,
    &selinux::port::SEPORT,
    &selinux::state::SELINUX,
    &services::SERVICE,
    &services::facts::SERVICE_FACTS,
    &services::systemd::SYSTEMD,
    &settings::acl::ACL,
    &settings::alternatives::ALTERNATIVES,
    &settings::cron::CRON,
    &settings::hostname::HOSTNAME,
    &settings::locale_gen::LOCALE_GEN,
    &settings::modprobe::MODPROBE,
    &settings::mount::MOUNT,
    &settings::pam_limits::PAM_LIMITS,
    &settings::pamd::PAMD,
    &settings::sysctl::SYSCTL,
    &settings::timezone::TIMEZONE,
];
