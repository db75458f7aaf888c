---
# A host that misses the change is cut off, and the jobs that it is running would be lost.
- name: Take out of service the nodes that will miss it  # noqa: run-once[task]
  torsion.cluster.chore:
    do: take_out
    nodes: "{{ torsion_install_state.installed | reject('in', ansible_play_hosts) }}"
    by: rotate_secrets
    reason: it has the old secret; run site.yml
    unless_down: true
    if_busy: "{{ '' if torsion_cluster.options.force else rotate_secrets_advice }}"
  delegate_to: "{{ torsion_cluster.server }}"
  run_once: true
  when: torsion_install_state.installed | reject('in', ansible_play_hosts) | length > 0
