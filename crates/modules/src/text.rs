//! Matching text against the patterns that tasks give.

use fancy_regex::Regex;
use quorate_base::error::{Error, Result};
use quorate_base::fnmatch;

pub fn is_match(pattern: &Regex, text: &str) -> Result<bool> {
    pattern.is_match(text).map_err(match_failed)
}

pub fn match_failed(error: fancy_regex::Error) -> Error {
    Error::failed(error).within("the regular expression could not be applied")
}

/// A shell pattern as a regular expression for a whole name.
pub fn glob_regex(pattern: &str) -> Result<Regex> {
    Regex::new(&format!("^{}$", fnmatch::to_regex(pattern))).map_err(|cause| Error::input(cause).within(pattern))
}
