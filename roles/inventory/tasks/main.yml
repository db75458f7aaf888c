---
- name: Read and check the inventory and the options  # noqa: run-once[task] var-naming[no-role-prefix]
  torsion.cluster.inventory:
    playbook: "{{ inventory_playbook }}"
  run_once: true
  register: torsion_cluster
