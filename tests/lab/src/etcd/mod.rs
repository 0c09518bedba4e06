//! etcd as operators have set it up, and a view of it that owes nothing to quorate.

mod authority;
mod client;
mod cluster;
pub mod containers;
mod layout;
mod ledger;
pub mod statefulset;

pub use authority::Authority;
pub use client::{Client, Identity, Member};
pub use cluster::Cluster;
pub use layout::Layout;
pub use ledger::{Ledger, Writes};

use crate::{Host, Kind};

/// All that etcd has logged on a host, however it was started.
pub(crate) fn log(host: &Host) -> String {
    let file = host.locate("/var/log/etcd.log");
    let pods = host.locate("/var/log/pods");
    let journal = if host.kind() == Kind::Namespaces { "journalctl --unit etcd --output cat" } else { "true" };
    host.try_sh(&format!("cat {file} || cat {pods}/*/etcd/*.log || {journal}")).stdout
}
