//! How etcd is installed, configured and started on one host.
