//! Decides what to do to an etcd cluster, without any I/O.
//!
//! An [`observation::Observation`] is what hosts, disks and etcd said at one moment. [`diagnose`] turns it into a
//! [`diagnose::ClusterStatus`] and a list of [`diagnose::Finding`]s. [`plan::plan`] takes the observation and the operator's
//! [`plan::Intent`], and gives a [`plan::Plan`] or a [`plan::Refusal`]. [`service::Service`] is how one host starts its
//! etcd, and composes the edits and scripts of a step.
//!
//! [`pipeline`] is the loop of every change: observe, plan, ask, execute, and observe again. It reaches hosts only
//! through its [`pipeline::Cluster`] trait, which `quorate-etcd` implements over SSH and the simulator in memory.

pub mod api;
pub mod certificate;
pub mod diagnose;
pub mod disk;
pub mod endpoints;
pub mod member;
pub mod note;
pub mod observation;
pub mod pipeline;
pub mod plan;
pub mod service;
pub mod statefulset;
pub mod v2_export;
pub mod version;
