# This host has a second network, and its peers must use that one.
etcd_address: 10.1.0.5
