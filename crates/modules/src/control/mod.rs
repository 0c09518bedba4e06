//! Modules that act on the run itself.

mod argument_spec;
mod hosts;
mod jobs;
mod messages;
mod meta;
mod variables;

pub use hosts::{add_host, group_by};
pub use meta::Meta;

use super::Module;

pub static MODULES: &[&Module] = &[
    &argument_spec::VALIDATE_ARGUMENT_SPEC,
    &hosts::ADD_HOST,
    &hosts::GROUP_BY,
    &jobs::ASYNC_STATUS,
    &messages::ASSERT,
    &messages::DEBUG,
    &messages::FAIL,
    &meta::META,
    &variables::INCLUDE_VARS,
    &variables::SET_FACT,
    &variables::SET_STATS,
];
