//! Reaching hosts, through the real binary and real sshd.

mod authentication;
mod escalation;
mod etcd;
mod host_keys;
mod jump;
mod run;
mod settings;
mod support;
mod time_outs;
