---
- name: Find the heads
  ansible.builtin.import_role:
    name: torsion.cluster.select_head

- name: Read the install state from the head  # noqa: run-once[task]
  become: false
  torsion.cluster.install_state_info:
    origin: "{{ torsion_cluster.origin }}"
    allow_uninstalled: "{{ install_state_allow_uninstalled }}"
    any_secret: "{{ install_state_any_secret }}"
    dismiss: "{{ install_state_dismiss }}"
    admit: "{{ install_state_admit }}"
    remove: "{{ install_state_remove }}"
    restoring: "{{ install_state_restoring }}"
    restored_text: "{{ install_state_restored_text }}"
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
  register: install_state_read

- name: Publish it as a fact  # noqa: run-once[task] var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    torsion_install_state: "{{ install_state_read.install_state }}"
  run_once: true
