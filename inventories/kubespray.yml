# A kubespray cluster whose control plane runs etcd. Peers talk over `ip`; SSH goes to `ansible_host`.
all:
  vars:
    ansible_user: ubuntu
  children:
    kube_control_plane:
      hosts:
        node1: {ansible_host: 198.51.100.1, ip: 10.3.0.1, etcd_member_name: etcd1}
        node2: {ansible_host: 198.51.100.2, ip: 10.3.0.2, etcd_member_name: etcd2}
        node3: {ansible_host: 198.51.100.3, ip: 10.3.0.3, etcd_member_name: etcd3}
    etcd:
      children:
        kube_control_plane:
    kube_node:
      hosts:
        node4: {ansible_host: 198.51.100.4, ip: 10.3.0.4}
        node5: {ansible_host: 198.51.100.5, ip: 10.3.0.5}
