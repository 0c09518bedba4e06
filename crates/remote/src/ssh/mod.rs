//! The SSH client: OpenSSH's options and files, on russh.

mod algorithms;
mod arguments;
mod authenticate;
mod backlog;
mod channel;
mod client;
mod config;
mod connector;
mod jump;
mod keys;
mod known_hosts;
mod link;
mod pattern;
mod settings;
mod socket;
mod target;
mod text;
mod trust;

pub use connector::Connector;
pub use target::Target;
