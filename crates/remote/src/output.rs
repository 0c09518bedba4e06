//! A script's exit status and output.

use quorate_base::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// As the shell reports it: 128 plus the number for a signal.
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn success(&self) -> bool {
        self.status == 0
    }

    /// Turns a status other than 0 into an error that carries stderr.
    pub fn checked(self) -> Result<Self> {
        if self.success() {
            return Ok(self);
        }
        Err(match String::from_utf8_lossy(&self.stderr).trim() {
            "" => Error::failed(format!("the command exited with status {}", self.status)),
            stderr => Error::failed(stderr),
        })
    }

    /// The untrimmed stdout of a script that succeeded. Bytes that are not UTF-8 are replaced, so read a file that
    /// is to be written back through [`Self::checked`].
    pub fn text(self) -> Result<String> {
        let stdout = self.checked()?.stdout;
        Ok(String::from_utf8(stdout).unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned()))
    }
}
