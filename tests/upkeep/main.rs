//! The commands that tend a cluster, from outside: the real binary, against real sshd, systemd and etcd.

#![cfg(test)]

mod certificates;
mod defrag;
mod etcd_2;
mod gateway;
mod restart;
mod snapshot;
#[path = "../etcd/support.rs"]
pub mod support;
mod upgrade;
mod watch;
