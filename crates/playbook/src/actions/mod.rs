//! The action plugins that need the runner's callback or a way to log in again, and so cannot be plain modules.

mod connection;
mod pause;
mod synchronize;

pub use connection::{reboot, wait_for_connection};
pub use pause::pause;
pub use synchronize::synchronize;

use quorate_modules::Module;

pub static MODULES: &[&Module] =
    &[&connection::REBOOT, &connection::WAIT_FOR_CONNECTION, &pause::PAUSE, &synchronize::SYNCHRONIZE];
