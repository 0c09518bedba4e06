//! What installing roles and installing collections share.

use std::path::Path;

use crate::Server;

pub struct Installer<'a> {
    /// In the order in which they are asked.
    pub servers: Vec<Server>,
    pub replace: Replace,
    pub with_dependencies: bool,
    pub allows_prereleases: bool,
    pub report: &'a dyn Fn(Event<'_>),
}

/// What happens to something that is installed already.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Replace {
    /// A role stays. A collection stays if its version is one that is allowed.
    Nothing,
    /// A collection gives way to the newest version that is allowed.
    Older,
    /// What was named is installed again.
    Named,
    /// So are its dependencies.
    All,
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Fetching {
        name: &'a str,
    },
    Installed {
        name: &'a str,
        version: Option<&'a str>,
        folder: &'a Path,
    },
    Kept {
        name: &'a str,
        version: Option<&'a str>,
    },
    /// A role stays, although another version was asked for.
    KeptOther {
        name: &'a str,
        version: Option<&'a str>,
        wanted: &'a str,
    },
}

impl Replace {
    pub(crate) fn is_forced(self, is_named: bool) -> bool {
        self >= if is_named { Self::Named } else { Self::All }
    }
}
