---
# Returns to service the nodes that a playbook took out. With torsion_reboot, reboots them in turn.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: resume}

- name: Return the nodes to service
  hosts: pbs_nodes
  gather_facts: false
  become: true
  run_once: true
  roles:
    - torsion.cluster.select_head
  tasks:
    - name: Return those that a playbook took out, and that are not to be rebooted first
      torsion.cluster.pbs_node:
        name: >-
          {{ torsion_cluster.options.nodes | select('in', groups.pbs_servers)
             if torsion_cluster.options.reboot else torsion_cluster.options.nodes }}
        state: online
        marker: [drain, resume, upgrade, remove_node]
        only_marked: true
        ignore_unknown: true
      delegate_to: "{{ torsion_heads.active }}"

# The head is in this play so that a node which does not answer is never its only host.
- name: Find the nodes that answer
  hosts: ~pbs_(servers|nodes)$
  gather_facts: false
  become: true
  tasks:
    - name: Leave the others alone
      ansible.builtin.meta: end_host
      when: not (torsion_cluster.options.reboot and inventory_hostname in torsion_cluster.options.nodes)

    - name: Say that a head is not rebooted
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} is a head, so it keeps its jobs and is not rebooted."
      when: inventory_hostname in groups.pbs_servers

    - name: Leave the heads alone
      ansible.builtin.meta: end_host
      when: inventory_hostname in groups.pbs_servers

    - name: Reach each
      ansible.builtin.ping:

    - name: Add it to the nodes to reboot
      ansible.builtin.group_by:
        key: torsion_to_reboot
      changed_when: false

- name: Reboot the nodes in turn
  hosts: ~torsion_to_reboot$
  gather_facts: false
  become: true
  serial: "{{ torsion_batch | default(1) }}"
  max_fail_percentage: 0
  tasks:
    - name: Take them out of service, and wait for their jobs  # noqa: run-once[task]
      torsion.cluster.pbs_node:
        name: "{{ ansible_play_batch }}"
        state: offline
        marker: resume
        reason: to be rebooted
        only_marked: true
        wait: "{{ torsion_cluster.options.wait }}"
        evict: "{{ torsion_cluster.options.force }}"
        ignore_unknown: true
      delegate_to: "{{ torsion_heads.active }}"
      run_once: true
      register: drained

    - name: Refuse to reboot under a job
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} still has jobs; give torsion_wait more seconds"
      when: inventory_hostname in drained.busy and not ansible_check_mode

    - name: Reboot each, but for those that an operator took out
      ansible.builtin.reboot:
        msg: Rebooting for torsion.cluster.resume
      when: inventory_hostname in drained.ours

    - name: Test them
      ansible.builtin.import_role:
        name: torsion.cluster.smoke_test
        tasks_from: offline
      vars:
        smoke_test_nodes: "{{ ansible_play_batch | select('in', drained.ours) }}"

    - name: Return those that a playbook took out  # noqa: run-once[task]
      torsion.cluster.pbs_node:
        name: "{{ ansible_play_batch }}"
        state: online
        marker: [drain, resume, upgrade, remove_node]
        only_marked: true
        ignore_unknown: true
      delegate_to: "{{ torsion_heads.active }}"
      run_once: true
