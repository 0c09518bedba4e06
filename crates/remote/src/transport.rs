//! What every way of reaching a host must provide. Shells, `become` and tunnels are built on it.

use futures::future::BoxFuture;
use quorate_base::error::{Error, Result};

use super::Tunnel;
use super::stream::Pipes;

pub trait Transport: Send + Sync {
    /// Starts a command in the login's shell.
    fn execute<'a>(&'a self, command: &'a str) -> BoxFuture<'a, Result<Pipes>>;

    /// Starts a command whose terminal stays open, and unread, until it ends.
    fn execute_on_terminal<'a>(&'a self, command: &'a str) -> BoxFuture<'a, Result<()>>;

    /// Connects from the host to a TCP port. Gives `None` if the host forbids it.
    fn forward<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, Result<Option<Tunnel>>>;

    /// Whether the host is the machine that quorate runs on.
    fn is_local(&self) -> bool;

    /// Why the connection has ended, if it has.
    fn loss(&self) -> Option<Error>;

    /// Whether the host key has changed and was let through, so that no password may be sent.
    fn is_distrusted(&self) -> bool;

    fn is_lost(&self) -> bool {
        self.loss().is_some()
    }
}
