ip: 10.0.0.2
url: "http://{{ ip }}/{{ inventory_hostname }}"
broken: "{{ nowhere }}"
only_two: 2
