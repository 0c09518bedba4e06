//! The SSH client: OpenSSH's options and files, on russh.

mod algorithms;
mod arguments;
mod authenticate;
mod backlog;
mod channel;
mod client;
mod config;
mod connector;
mod host_key_checker;
mod jump;
mod keys;
mod known_hosts;
mod pattern;
mod session;
mod settings;
mod socket;
mod target;
mod text;

pub use connector::Connector;
pub use target::Target;
