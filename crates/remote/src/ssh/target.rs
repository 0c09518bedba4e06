//! Where to log in.

use std::time::Duration;

use crate::Secret;

/// A login, as `ssh ARGUMENTS HOST` would make it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: String,
    pub arguments: Vec<String>,
    pub password: Option<Secret>,
    /// Applies unless the arguments or the ssh config set ConnectTimeout.
    pub default_timeout: Duration,
    /// A shorter limit for making a direct TCP connection. ConnectTimeout cancels it.
    pub tcp_timeout: Option<Duration>,
    /// Whether SendEnv and SetEnv apply.
    pub sends_environment: bool,
}
