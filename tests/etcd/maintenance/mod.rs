//! The maintenance commands.

mod certificates;
mod defrag;
mod etcd_2;
mod gateway;
mod restart;
mod snapshot;
mod upgrade;
