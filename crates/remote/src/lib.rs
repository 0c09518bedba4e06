//! Runs scripts on hosts, over SSH or locally. A [`Connector`] logs in to a [`Target`] as `ssh` would, and gives a
//! [`Connection`]. That opens a [`Shell`] for each user to [`Become`], and a [`Tunnel`] to any port that the host can
//! reach. No other crate uses russh. Another way to reach hosts is a [`Transport`].
//!
//! Errors from here name the address at most: the caller knows the host by its inventory name, and adds it.
//!
//! This crate is internal to quorate, and has no stable API.

mod account;
mod connection;
mod identity;
mod launch;
mod local;
mod login_error;
mod login_timeout;
mod output;
mod output_cap;
mod pool;
mod probes;
mod session;
mod shell;
mod ssh;
mod stream;
#[cfg(test)]
mod tests;
mod time_limit;
mod trace;
mod transport;
mod tunnel;

pub use connection::Connection;
pub use identity::{Become, BecomeOptions, Method, Secret};
pub use login_error::LoginError;
pub use output::Output;
pub use probes::Probes;
pub use quorate_base::quote::quote;
pub use shell::Shell;
pub use ssh::{Connector, Target};
pub use stream::Pipes;
pub use time_limit::with_time_limit;
pub use transport::Transport;
pub use tunnel::Tunnel;
