//! Inventory sources in; hosts, groups and variables out.
