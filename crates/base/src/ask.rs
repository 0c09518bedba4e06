//! How lower layers reach the operator without printing.

use zeroize::Zeroizing;

use crate::error::Result;

pub trait Ask: Send + Sync {
    /// Asks a yes-or-no question. Gives `None` when there is no terminal to ask on.
    fn confirm(&self, question: &str) -> Option<bool>;

    /// Reads a line without echo.
    fn secret(&self, prompt: &str) -> Result<Zeroizing<String>>;

    fn warn(&self, message: &str);
}
