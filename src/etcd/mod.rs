//! Every etcd command: observe, diagnose, plan, execute.

pub mod api;
pub mod disk;
pub mod member;
pub mod service;
pub mod tls;
pub mod version;
