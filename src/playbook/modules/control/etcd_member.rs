//! The parameters of `etcd_member`, which the runner carries out.

use crate::playbook::modules::{Module, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::list("name"),
    Parameter::text("state").choices(&["present", "absent"]).default("present"),
    Parameter::text("role").choices(&["voter", "gateway"]),
    Parameter::text("group"),
    Parameter::text("unit"),
    Parameter::text("from"),
    Parameter::flag("discard_foreign_data"),
    Parameter::text("ca_key"),
];

pub static ETCD_MEMBER: Module = Module::action_plugin("etcd_member", PARAMETERS);
