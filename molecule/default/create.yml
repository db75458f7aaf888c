---
- name: Create the test hosts
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    lab_up: ["{{ playbook_dir }}/../hosts/lab", up, --owner, "{{ molecule_scenario_directory }}"]
  tasks:
    - name: Boot a host for each platform
      vars:
        lab_hosts: >-
          {{ item.platforms | map(attribute='name')
             | zip(item.platforms | map(attribute='suite', default=''))
             | map('join', ':') | list }}
      ansible.builtin.command:
        argv: "{{ lab_up + item.options + lab_hosts }}"
      loop:
        - options: []
          platforms: "{{ molecule_yml.platforms | rejectattr('own_kernel', 'defined') }}"
        - options: [--own-kernels]
          platforms: "{{ molecule_yml.platforms | selectattr('own_kernel', 'defined') }}"
      loop_control: {label: "{{ lab_hosts }}"}
      when: item.platforms | length > 0
      changed_when: true
