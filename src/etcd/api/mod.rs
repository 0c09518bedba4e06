//! etcd's client and peer ports, reached through SSH.
