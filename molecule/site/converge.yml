---
- name: Install a head and two nodes, with every service of the appliance
  ansible.builtin.import_playbook: ../operations/converge.yml
  vars:
    scenario: site
