//! The etcd commands from outside: the real binary, against real sshd, systemd and etcd.

#![cfg(test)]

mod add;
mod authentication;
mod bad_input;
mod bootstrap;
mod chaos;
mod consent;
mod containers;
mod damage;
mod discovery;
mod distributions;
mod doctor;
mod dry_run;
mod election;
mod failed_join;
mod foreign_data;
mod killed;
mod layouts;
mod lock;
mod maintenance;
mod membership;
mod moved;
mod never_worse;
mod ordinary_layouts;
mod packages;
mod playbooks;
mod power_cuts;
mod precondition;
mod rebuild;
mod recover;
mod start_script;
mod statefulsets;
mod static_pods;
mod support;
mod tls;
mod unanswered;
mod unusual_layouts;
mod watch;
