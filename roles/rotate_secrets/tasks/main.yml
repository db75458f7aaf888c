---
# A host that misses the change is cut off, and the jobs that it is running would be lost.
- name: Take out of service the nodes that will miss it  # noqa: run-once[task]
  torsion.cluster.pbs_node:
    name: "{{ torsion_install_state.installed | reject('in', ansible_play_hosts) }}"
    state: offline
    marker: rotate_secrets
    reason: it has the old secret; run site.yml
    ignore_down: true
    fail_if_busy: "{{ '' if torsion_cluster.options.force else rotate_secrets_advice }}"
    ignore_unknown: true
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
  when: torsion_install_state.installed | reject('in', ansible_play_hosts) | length > 0
