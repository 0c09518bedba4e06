//! The maintenance commands.

mod backups;
mod certificates;
mod defrag;
mod etcd_2;
mod gateway;
mod monitoring;
mod renewal;
mod restart;
mod settings;
mod snapshot;
mod upgrade;
mod year;
