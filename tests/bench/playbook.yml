# What `./dev bench playbook` runs: a small role's worth of tasks.
- hosts: all
  become: true
  vars:
    root: /srv/ledger
  tasks:
    - user: {name: ledger, system: true, create_home: false}
    - file: {path: "{{ root }}/{{ item }}", state: directory, owner: ledger, mode: "0755"}
      loop: [etc, spool]
    - copy:
        dest: "{{ root }}/etc/ledger.conf"
        mode: "0644"
        content: |
          node={{ ansible_facts.hostname }}
          peers={{ groups.all | join(',') }}
      notify: restart ledger
    - lineinfile: {path: /etc/security/limits.conf, regexp: ^ledger, line: ledger soft nofile 4096}
    - copy:
        dest: /etc/systemd/system/ledger.service
        mode: "0644"
        content: |
          [Service]
          User=ledger
          ExecStart=/bin/sleep infinity
    - command: test -s {{ root }}/etc/ledger.conf
      changed_when: false
    - service: {name: ledger, state: started}
  handlers:
    - name: restart ledger
      service: {name: ledger, state: restarted}
