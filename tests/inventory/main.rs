//! `quorate inventory`, through the real binary and against real Ansible.

mod agreement;
mod errors;
mod output;
mod project;
mod sources;
mod terraform;
mod vault;
