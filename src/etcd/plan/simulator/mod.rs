//! A model of hosts and of etcd's membership rules, on which plans are run under faults.
