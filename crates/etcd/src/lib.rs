//! All I/O of the etcd commands: with hosts over SSH, with etcd's API, and with etcd's files.
//!
//! [`site::Sites`] logs in to the cluster's hosts. [`observe::observe`] reads them into the planner's observation, by
//! way of an [`api::Client`] for each running etcd and of [`disk`] for each data directory. [`execute`] performs a
//! plan's steps under the lock, and [`conduct::conduct`] runs the planner's pipeline on those two. Nothing here
//! decides what to do, and nothing here prints.

mod agreement;
pub mod api;
pub mod conduct;
pub mod disk;
pub mod execute;
#[cfg(test)]
mod formats;
pub mod journal;
pub mod observe;
pub mod release;
pub mod saved;
pub mod site;
pub mod tls;
