//! The commands that tend a cluster.

mod certificates;
mod defrag;
mod etcd_2;
mod gateway;
mod restart;
mod snapshot;
mod upgrade;
