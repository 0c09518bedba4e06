//! The versions that a requirement allows.

use std::fmt::{self, Display};

use quorate_base::error::{Error, Result};
use semver::Version;

/// Comparisons with commas between them, such as `>=1.2,<2,!=1.5.0`. Unlike in Cargo, a bare version is exact.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    text: String,
    comparisons: Vec<(&'static str, Version)>,
}

impl Range {
    pub fn parse(text: &str) -> Result<Self> {
        let comparison = |part: &str| {
            let operator = [">=", "<=", "==", "!=", ">", "<", "="].into_iter().find(|it| part.starts_with(it));
            let version = loose(part[operator.map_or(0, str::len)..].trim());
            let wrong = || Error::input(format!("`{text}` is not a range of versions, such as >=1.2.0,<2.0.0"));
            Ok((operator.filter(|it| *it != "=").unwrap_or("=="), version.ok_or_else(wrong)?))
        };
        let parts = text.split(',').map(str::trim).filter(|part| !matches!(*part, "" | "*"));
        Ok(Self { text: text.to_owned(), comparisons: parts.map(comparison).collect::<Result<_>>()? })
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.comparisons.iter().all(|(operator, bound)| match (*operator, version.cmp_precedence(bound)) {
            (">=", order) => order.is_ge(),
            ("<=", order) => order.is_le(),
            (">", order) => order.is_gt(),
            ("<", order) => order.is_lt(),
            ("!=", order) => order.is_ne(),
            (_, order) => order.is_eq(),
        })
    }

    pub fn is_exact(&self) -> bool {
        self.comparisons.iter().any(|(operator, _)| *operator == "==")
    }
}

impl Display for Range {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// Also reads `v1.2`, as tags and ranges often have it.
pub fn loose(text: &str) -> Option<Version> {
    ["", ".0", ".0.0"].iter().find_map(|zeros| Version::parse(&[text.trim_start_matches('v'), zeros].concat()).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_comparison_must_hold() {
        let allows = |range, version| Range::parse(range).unwrap().allows(&loose(version).unwrap());
        assert!(allows("*", "0.1.0") && allows(">=1.2, <2,!=1.5.0", "1.10.0") && allows("1.2.0", "v1.2"));
        assert!(!allows(">=1.2,<2,!=1.5.0", "1.5.0") && !allows("1.2.0", "1.2.1") && !allows(">1", "1.0.0"));
        assert!(Range::parse("latest").is_err());
    }
}
