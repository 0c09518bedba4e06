//! Jinja as Ansible has it.
