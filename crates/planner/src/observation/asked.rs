//! Keeps "could not ask" apart from the answers yes and no.

use std::fmt::Display;

/// The outcome of a question put to a host or to etcd.
///
/// It has no default and no `unwrap_or`, so that a missing answer cannot be taken for a good one or a bad one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Asked<T> {
    Answered(T),
    /// Holds the reason.
    Unanswered(String),
}

impl<T> Asked<T> {
    pub fn answer(&self) -> Option<&T> {
        match self {
            Self::Answered(answer) => Some(answer),
            Self::Unanswered(_) => None,
        }
    }

    /// Why there is no answer.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Answered(_) => None,
            Self::Unanswered(cause) => Some(cause),
        }
    }
}

impl Asked<bool> {
    pub fn is_yes(&self) -> bool {
        *self == Self::Answered(true)
    }

    pub fn is_no(&self) -> bool {
        *self == Self::Answered(false)
    }
}

impl<T, E: Display> From<Result<T, E>> for Asked<T> {
    fn from(outcome: Result<T, E>) -> Self {
        outcome.map_or_else(|cause| Self::Unanswered(cause.to_string()), Self::Answered)
    }
}
