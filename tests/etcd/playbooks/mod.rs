//! Playbooks against real clusters.

mod lab;
