---
- name: Find the heads
  ansible.builtin.import_role:
    name: torsion.cluster.heads

- name: Choose the nodes  # noqa: run-once[task]
  run_once: true
  block:
    - name: Refuse a name that is no node's
      ansible.builtin.fail:
        msg: torsion_nodes names {{ item }}, which is neither in pbs_nodes nor a group of them
      loop: "{{ nodes_typed }}"
      when: nodes_meant | length == 0

    - name: Take those that are named and within the limit
      ansible.builtin.set_fact:
        nodes_chosen: "{{ (nodes_chosen + nodes_meant) | unique | select('in', ansible_play_hosts_all) }}"
      loop: "{{ nodes_typed }}"
