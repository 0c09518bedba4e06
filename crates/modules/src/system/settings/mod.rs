//! The system's own tables and settings.

pub mod acl;
pub mod alternatives;
pub mod cron;
pub mod hostname;
pub mod locale_gen;
pub mod modprobe;
pub mod mount;
pub mod pam_limits;
pub mod pamd;
pub mod sysctl;
pub mod timezone;
