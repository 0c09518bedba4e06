//! Real hosts, with sshd, systemd and etcd, for the tests.
