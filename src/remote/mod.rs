//! SSH, shells, become and tunnels.
//!
//! Errors from here name the address at most: the caller knows the host by its inventory name, and adds it.

mod account;
mod connection;
mod identity;
mod launch;
mod output;
mod patience;
mod quote;
mod session;
mod shell;
mod ssh;
mod stream;
#[cfg(test)]
mod tests;
mod trace;
mod transport;
mod tunnel;

pub use connection::{Connection, LoginError};
pub use identity::{Become, Escalation, Method, Secret};
pub use output::Output;
pub use quote::quote;
pub use shell::Shell;
pub use ssh::{Connector, Target};
pub use tunnel::Tunnel;
