---
- name: Read and check the inventory and the options  # noqa: run-once[task]
  torsion.cluster.inventory:
    playbook: "{{ inventory_playbook }}"
  run_once: true
  register: inventory_checked

- name: Publish the result as facts  # noqa: run-once[task] var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    torsion_cluster: "{{ inventory_checked.cluster }}"
    torsion_heads: "{{ inventory_checked.heads }}"
  run_once: true
