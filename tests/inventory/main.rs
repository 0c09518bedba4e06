//! `quorate inventory`, through the real binary and against real Ansible.

mod agreement;
mod errors;
mod project;
mod sources;
mod terraform;
mod vault;
