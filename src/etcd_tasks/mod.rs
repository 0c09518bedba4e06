//! Keeps playbooks from breaking an etcd cluster. Members are restarted, stopped and rebooted only while the others
//! have a quorum, and an empty host is joined or not started.
//!
//! [`EtcdHook`] is the runner's task hook. `effect` recognises the tasks that matter, `call` decides what each needs,
//! and `rolling` runs it as a step of a plan, under the cluster's lock.

mod absences;
mod call;
mod containers;
mod effect;
mod hook;
mod member;
mod probe;
mod queue;
mod rolling;
mod shell;
mod state;
mod survey;
mod variables;

pub use hook::{EtcdHook, MODULES};
