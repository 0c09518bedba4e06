//! The system's own tables and settings.

pub mod acl;
pub mod alternatives;
pub mod cron;
pub mod hostname;
pub mod iptables;
pub mod modprobe;
pub mod mount;
pub mod pam_limits;
pub mod selinux;
pub mod sysctl;
pub mod timezone;
