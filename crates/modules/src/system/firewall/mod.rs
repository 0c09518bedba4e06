//! Packet filters.

pub mod firewalld;
pub mod iptables;
pub mod ufw;
