//! etcd's versions, and what each can do.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// A version of etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    /// Reads what `etcd --version` prints.
    pub fn reported(output: &str) -> Option<Self> {
        output
            .lines()
            .filter(|line| line.starts_with("etcd "))
            .flat_map(str::split_whitespace)
            .find_map(|word| word.parse().ok())
    }

    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch }
    }

    pub fn series(self) -> (u32, u32) {
        (self.major, self.minor)
    }

    pub fn has_v3_api(self) -> bool {
        self.major >= 3
    }

    /// Older servers ignore the learner flag and add a voter.
    pub fn has_learners(self) -> bool {
        self.series() >= (3, 4)
    }

    /// Later servers start from the log's record of a raft snapshot, and from the backend.
    pub fn reads_snap_files(self) -> bool {
        self.series() < (3, 7)
    }

    pub fn has_kv_hash(self) -> bool {
        self.series() >= (3, 3)
    }

    pub fn can_move_leader(self) -> bool {
        self.series() >= (3, 3)
    }
}

impl FromStr for Version {
    type Err = String;

    /// Takes `3.5.16`, `v3.5.16` and builds such as `3.1.0-rc.1+git`.
    fn from_str(text: &str) -> Result<Self, String> {
        let release = text.trim().trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        match release.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[major, minor, patch]) => Ok(Self { major, minor, patch }),
            _ => Err(format!("{text:?} is not an etcd version")),
        }
    }
}

impl Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_releases_and_builds() {
        assert_eq!("v3.5.16".parse(), Ok(Version::new(3, 5, 16)));
        assert_eq!("3.1.0-rc.1+git\n".parse(), Ok(Version::new(3, 1, 0)));
        assert!("3.5".parse::<Version>().is_err());
    }
}
