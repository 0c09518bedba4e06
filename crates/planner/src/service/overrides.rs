//! Holds the operator's overrides for what cannot be detected on a host, and the templates of the installed scripts.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_base::text;

/// The values from the inventory and the command line that override what is detected on a host.
#[derive(Clone, Debug)]
pub struct Overrides {
    pub unit: Option<String>,
    pub start_command: Option<String>,
    pub stop_command: Option<String>,
    pub env_file: Option<String>,
    pub config_file: Option<String>,
    pub binary: Option<String>,
    pub data_dir: Option<String>,
    pub user: Option<String>,
    /// Where tickets are left. It must not survive a reboot.
    pub run_dir: String,
    pub templates: Templates,
}

impl Default for Overrides {
    fn default() -> Self {
        Self {
            unit: None,
            start_command: None,
            stop_command: None,
            env_file: None,
            config_file: None,
            binary: None,
            data_dir: None,
            user: None,
            run_dir: "/run/quorate".to_owned(),
            templates: Templates::default(),
        }
    }
}

/// The scripts that are installed on hosts.
#[derive(Clone, Debug)]
pub struct Templates {
    pub(super) guard: Arc<str>,
    pub(super) gateway: Arc<str>,
}

impl Default for Templates {
    fn default() -> Self {
        Self {
            guard: include_str!("../../../../templates/quorate/guard.sh").into(),
            gateway: include_str!("../../../../templates/quorate/gateway.sh").into(),
        }
    }
}

impl Templates {
    /// The built-in scripts, except those that `templates/quorate/` under `directory` replaces.
    pub fn load(directory: &Path) -> Result<Self> {
        let load = |name: &str, built_in: Arc<str>| {
            let path = directory.join("templates/quorate").join(name);
            // Decoding drops the byte-order mark and CRLF of a checkout on Windows, which would break the script.
            match std::fs::read(&path).map(|bytes| text::decode(bytes, &path)) {
                Ok(Ok(text)) if text.trim().is_empty() => {
                    Err(Error::input("the script is empty").within(path.display()))
                }
                Ok(decoded) => decoded.map(Arc::from),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(built_in),
                Err(error) => Err(Error::input(error).within(path.display())),
            }
        };
        let Self { guard, gateway } = Self::default();
        Ok(Self { guard: load("guard.sh", guard)?, gateway: load("gateway.sh", gateway)? })
    }
}
