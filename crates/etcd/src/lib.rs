//! All I/O of the etcd commands: with hosts over SSH, with etcd's API, and with etcd's files.
//!
//! [`hosts::ClusterHosts`] logs in to the cluster's hosts. [`observe::observe`] reads them into the planner's
//! observation, by way of an [`api::Client`] for each running etcd and of [`disk`] for each data directory. [`execute`]
//! performs a plan's steps under the lock, and [`change::run_change`] runs the planner's pipeline on those two. Nothing
//! here decides what to do, and nothing here prints.

pub mod api;
pub mod change;
pub mod disk;
pub mod execute;
#[cfg(test)]
mod formats;
mod hashkv;
pub mod history;
pub mod hosts;
pub mod observe;
pub mod release;
pub mod snapshot_file;
pub mod snapshot_store;
pub mod tls;
