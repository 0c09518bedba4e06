//! Why a host gave no shell.

use quorate_base::error::Error;

#[derive(Clone, Debug)]
pub enum LoginError {
    /// Refused, timed out, no route or no such name: the host may well be down.
    Unreachable(Error),
    /// The host answered (host key, authentication, sudo), or its settings are bad.
    Rejected(Error),
}

impl LoginError {
    /// One word for how a login or a `become` ended.
    pub fn outcome<T>(result: &Result<T, Self>) -> &'static str {
        match result {
            Ok(_) => "ok",
            Err(Self::Unreachable(_)) => "unreachable",
            Err(Self::Rejected(_)) => "rejected",
        }
    }
}

impl From<LoginError> for Error {
    fn from(error: LoginError) -> Self {
        let (LoginError::Unreachable(error) | LoginError::Rejected(error)) = error;
        error
    }
}
