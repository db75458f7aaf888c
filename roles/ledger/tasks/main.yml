---
- name: Find the heads
  ansible.builtin.import_role:
    name: torsion.cluster.heads

- name: Read the head's ledger  # noqa: run-once[task] var-naming[no-role-prefix]
  become: false
  torsion.cluster.ledger:
    step: read
    bare: "{{ ledger_bare }}"
    any_secret: "{{ ledger_any_secret }}"
    dismiss: "{{ ledger_dismiss }}"
    admit: "{{ ledger_admit }}"
    remove: "{{ ledger_remove }}"
    restored: "{{ hostvars[torsion_cluster.server].torsion_unpacked.ledger | default('') }}"
    restoring: "{{ torsion_restoring | default(false) }}"
  delegate_to: "{{ torsion_cluster.server }}"
  run_once: true
  register: torsion_ledger
