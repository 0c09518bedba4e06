//! Plans, progress and findings of the etcd commands.
