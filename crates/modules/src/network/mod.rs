//! Modules that reach the network from a host.

mod get_url;
pub mod http;
mod sockets;
mod uri;
mod wait_for;

use super::Module;

pub static MODULES: &[&Module] = &[&get_url::GET_URL, &uri::URI, &wait_for::WAIT_FOR];
