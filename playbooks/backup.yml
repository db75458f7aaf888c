---
# Writes one file on the controller, from which restore rebuilds the head. Nothing stops meanwhile.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: backup}

- name: Back the cluster up
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  roles:
    - {role: torsion.cluster.install_state, install_state_admit: false}
    - torsion.cluster.backup
