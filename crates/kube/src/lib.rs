//! Reaches etcd in a StatefulSet through the Kubernetes API. Nothing is installed in the cluster.
//!
//! A [`StatefulSet`] gives a [`Pod`] for each ordinal. A pod is described to the planner from the API's objects, stopped
//! and started, and reached through a [`quorate_remote::Connection`]: its ports by port-forward, and its volumes by a
//! shell in a helper pod, since etcd's image has none. Nothing here knows etcd's API, or decides what to do.
//!
//! Objects are handled as JSON, so that fields which this release does not know are kept.
//!
//! This crate is internal to quorate, and has no stable API.

mod api;
mod describe;
mod helper;
mod json;
mod lease;
mod objects;
mod permissions;
mod pod;
mod programs;
mod references;
mod statefulset;
mod supervise;
mod temporary;
#[cfg(test)]
mod tests;
mod transport;

pub use helper::OneOff;
pub use pod::{Description, Pod};
pub use statefulset::{DEFAULT_HELPER_IMAGE, Selector, StatefulSet};
