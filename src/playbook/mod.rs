//! Loads and runs Ansible playbooks.

pub mod modules;
