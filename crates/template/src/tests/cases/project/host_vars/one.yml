ip: 10.0.0.1
url: "http://{{ ip }}/{{ inventory_hostname }}"
broken: "{{ nowhere }}"
