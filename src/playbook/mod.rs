//! Loads and runs Ansible playbooks.
