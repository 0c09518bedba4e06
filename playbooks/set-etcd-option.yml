# Changes one variable in etcd's environment file, and restarts the members in turn.
#
#   quorate playbook playbooks/set-etcd-option.yml \
#     -e 'members=etcd file=/etc/etcd/etcd.conf option=ETCD_QUOTA_BACKEND_BYTES value=8589934592'
#
# If a member does not come back, its file is put back, and the rest are left as they are.
- name: Change a setting of etcd
  hosts: "{{ members }}"
  become: true
  gather_facts: false
  serial: 1
  tasks:
    - name: Write the setting
      lineinfile:
        path: "{{ file }}"
        regexp: "^{{ option | regex_escape }}="
        line: "{{ option }}={{ value | string | quote }}"
        backup: true
      register: written

    - when: written is changed
      block:
        - name: Restart etcd
          service:
            name: etcd
            state: restarted
      rescue:
        - name: Put the file back
          copy:
            src: "{{ written.backup }}"
            dest: "{{ file }}"
            remote_src: true

        - name: Start etcd as it was
          shell: systemctl reset-failed etcd; systemctl start etcd

        - name: Stop here
          fail:
            msg: "{{ option }} was put back on {{ inventory_hostname }}"
