# Takes hosts out of the cluster one at a time, whether they can be reached or not. Their data is moved aside.
#
#   quorate playbook playbooks/remove-workers.yml -e workers=worker-006,worker-007
- name: Leave the cluster
  hosts: "{{ workers }}"
  gather_facts: false
  tasks:
    - name: Remove the members
      etcd_member:
        name: "{{ ansible_play_hosts }}"
        state: absent
      run_once: true
