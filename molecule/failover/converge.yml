---
- name: Install three heads and two nodes
  ansible.builtin.import_playbook: ../operations/converge.yml
  vars:
    scenario: failover
