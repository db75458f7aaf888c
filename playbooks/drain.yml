---
# Lets nodes take no more jobs, and waits for those that they have. It contacts only the head.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: drain}

- name: Drain the nodes
  hosts: pbs_nodes
  gather_facts: false
  become: true
  run_once: true
  roles:
    - torsion.cluster.select_head
  tasks:
    - name: Take them out of service, and wait for their jobs
      torsion.cluster.pbs_node:
        name: "{{ torsion_cluster.options.nodes }}"
        state: offline
        marker: drain
        reason: "{{ torsion_cluster.options.reason }}"
        wait: "{{ torsion_cluster.options.wait }}"
        evict: "{{ torsion_cluster.options.force }}"
        ignore_unknown: true
      delegate_to: "{{ torsion_heads.active }}"
