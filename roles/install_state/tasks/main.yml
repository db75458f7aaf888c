---
- name: Find the heads
  ansible.builtin.import_role:
    name: torsion.cluster.select_head

- name: Read the head's ledger  # noqa: run-once[task] var-naming[no-role-prefix]
  become: false
  torsion.cluster.ledger:
    step: read
    bare: "{{ install_state_bare }}"
    any_secret: "{{ install_state_any_secret }}"
    dismiss: "{{ install_state_dismiss }}"
    admit: "{{ install_state_admit }}"
    remove: "{{ install_state_remove }}"
    restored: "{{ hostvars[torsion_cluster.server].torsion_unpacked.ledger | default('') }}"
    restoring: "{{ torsion_restoring | default(false) }}"
  delegate_to: "{{ torsion_cluster.server }}"
  run_once: true
  register: torsion_install_state
