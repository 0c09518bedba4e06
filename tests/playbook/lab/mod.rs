//! The tests that need the lab's hosts or an installed Ansible.

mod hosts;
mod language;
mod local_programs;
mod modules;
mod system_modules;
