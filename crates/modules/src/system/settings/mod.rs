//! The system's own tables and settings.

pub mod cron;
pub mod hostname;
pub mod mount;
pub mod selinux;
pub mod sysctl;
