//! Modules that act on the run itself.

mod argument_spec;
mod connection;
mod etcd_member;
mod hosts;
mod jobs;
mod messages;
mod meta;
mod pause;
mod variables;

pub use connection::{reboot, wait_for_connection};
pub use hosts::{add_host, group_by};
pub use messages::settle_debug;
pub use meta::Meta;
pub use pause::pause;

use super::Module;

pub static MODULES: &[&Module] = &[
    &argument_spec::VALIDATE_ARGUMENT_SPEC,
    &connection::REBOOT,
    &connection::WAIT_FOR_CONNECTION,
    &etcd_member::ETCD_MEMBER,
    &hosts::ADD_HOST,
    &hosts::GROUP_BY,
    &jobs::ASYNC_STATUS,
    &messages::ASSERT,
    &messages::DEBUG,
    &messages::FAIL,
    &meta::META,
    &pause::PAUSE,
    &variables::INCLUDE_VARS,
    &variables::SET_FACT,
];
