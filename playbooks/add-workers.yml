# Installs etcd on new hosts, and joins them to the cluster one at a time.
#
#   quorate playbook playbooks/add-workers.yml -e 'workers=worker-006,worker-007 member=control-01'
#
# The binary is copied from `member`, so the versions agree. A host that has an etcd service keeps it as it is.
- name: Fetch etcd from a member
  hosts: "{{ member }}"
  become: true
  gather_facts: false
  run_once: true
  any_errors_fatal: true
  tasks:
    - name: Find its process
      shell: systemctl show -p MainPID etcd | cut -d = -f 2
      register: etcd_process
      changed_when: false
      check_mode: false
      failed_when: etcd_process.stdout | int == 0

    - name: Find its binary
      command: readlink -e /proc/{{ etcd_process.stdout | int }}/exe
      register: etcd_program
      changed_when: false
      check_mode: false

    # Members must agree on these. Names, URLs and certificates are the join's to set.
    - name: Read its tuning
      shell: >-
        tr '\0' '\n' </proc/{{ etcd_process.stdout | int }}/environ |
        grep -E '^ETCD_(ENABLE_V2|QUOTA_|AUTO_COMPACTION_|HEARTBEAT_|ELECTION_|SNAPSHOT_COUNT|MAX_REQUEST_)' || :
      register: etcd_tuning
      changed_when: false
      check_mode: false

    - name: Make a folder for the copy
      tempfile:
        state: directory
      register: etcd_folder
      delegate_to: localhost
      become: false
      changed_when: false
      check_mode: false

    - name: Copy the binary there
      fetch:
        src: "{{ etcd_program.stdout }}"
        dest: "{{ etcd_folder.path }}/etcd"
        flat: true
      changed_when: false
      check_mode: false

- name: Install etcd and join the cluster
  hosts: "{{ workers }}"
  become: true
  gather_facts: false
  vars:
    source: "{{ hostvars[member] }}"
  tasks:
    - block:
        - name: Look for an etcd service
          command: systemctl show -p LoadState etcd
          register: etcd_service
          changed_when: false
          check_mode: false

        - when: etcd_service.stdout == 'LoadState=not-found'
          block:
            - name: Make its user
              user:
                name: etcd
                system: true
                home: /var/lib/etcd
                create_home: false

            - name: Make its folders
              file:
                path: "{{ item.path }}"
                state: directory
                owner: "{{ item.owner }}"
                mode: "{{ item.mode }}"
              loop:
                - {path: /etc/etcd, owner: root, mode: "0755"}
                - {path: /var/lib/etcd, owner: etcd, mode: "0700"}

            - name: Install the binary
              copy:
                src: "{{ source.etcd_folder.path }}/etcd"
                dest: /usr/local/bin/etcd
                mode: "0755"

            - name: Write its settings
              copy:
                dest: /etc/etcd/etcd.conf
                mode: "0644"
                content: |
                  ETCD_NAME={{ inventory_hostname }}
                  ETCD_DATA_DIR=/var/lib/etcd
                  {{ source.etcd_tuning.stdout }}

            - name: Write its unit
              copy:
                dest: /etc/systemd/system/etcd.service
                mode: "0644"
                content: |
                  [Unit]
                  Description=etcd
                  Wants=network-online.target
                  After=network-online.target

                  [Service]
                  Type=notify
                  User=etcd
                  EnvironmentFile=/etc/etcd/etcd.conf
                  ExecStart=/usr/local/bin/etcd
                  Restart=on-failure
                  RestartSec=5
                  LimitNOFILE=65536

                  [Install]
                  WantedBy=multi-user.target
              register: etcd_installed

            - name: Tell systemd
              systemd:
                daemon_reload: true

        - name: Join the cluster
          etcd_member:
            name: "{{ ansible_play_hosts }}"
          run_once: true
          # Under --check there is no service yet to plan for.
          when: >-
            not ansible_check_mode or
            ansible_play_hosts | map('extract', hostvars, 'etcd_installed') | select('changed') | list == []
      always:
        - name: Remove the copy
          file:
            path: "{{ source.etcd_folder.path }}"
            state: absent
          delegate_to: localhost
          become: false
          run_once: true
          changed_when: false
          check_mode: false
