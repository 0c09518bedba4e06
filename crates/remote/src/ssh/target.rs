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
    /// Whether SendEnv and SetEnv apply.
    pub sends_environment: bool,
}
