---
- name: Back up the jobs, history, accounting and secret  # noqa: run-once[task]
  torsion.cluster.backup:
    dest: "{{ torsion_cluster.options.backup }}"
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
