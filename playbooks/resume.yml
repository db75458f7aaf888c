---
# Returns to service the nodes that a playbook took out. With torsion_reboot, reboots them in turn.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Return the nodes to service
  hosts: pbs_nodes
  gather_facts: false
  become: true
  run_once: true
  roles:
    - torsion.cluster.nodes
  tasks:
    - name: Return those that a playbook took out
      torsion.cluster.chore:
        do: give_back
        nodes: "{{ nodes_chosen }}"
        by: [drain, upgrade, remove_node]
      delegate_to: "{{ torsion_cluster.server }}"
      when: not torsion_reboot | default(false) | bool

# The head is in this play so that a node which does not answer is never its only host.
- name: Find the nodes that answer
  hosts: ~pbs_(servers|nodes)$
  gather_facts: false
  become: true
  tasks:
    - name: Leave the others alone
      ansible.builtin.meta: end_host
      when: not (torsion_reboot | default(false) | bool and inventory_hostname in nodes_chosen | default([]))

    - name: Reach each
      ansible.builtin.ping:

    - name: Line it up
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
      torsion.cluster.chore:
        do: take_out
        nodes: "{{ ansible_play_batch }}"
        by: drain
        reason: to be rebooted
        wait: "{{ torsion_wait | default(604800) }}"
        evict: "{{ torsion_force | default(false) | bool }}"
      delegate_to: "{{ torsion_cluster.server }}"
      run_once: true
      register: drained

    - name: Refuse to reboot under a job
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} still has jobs; give torsion_wait more seconds"
      when: inventory_hostname in drained.busy and not ansible_check_mode

    - name: Reboot each, but for the head and those that an operator took out
      ansible.builtin.reboot:
        msg: Rebooting for torsion.cluster.resume
      when: inventory_hostname in drained.ours and inventory_hostname not in groups.pbs_servers

    - name: Test them
      ansible.builtin.import_role:
        name: torsion.cluster.trial
        tasks_from: offline
      vars:
        trial_nodes: "{{ ansible_play_batch | select('in', drained.ours) }}"

    - name: Return those that a playbook took out  # noqa: run-once[task]
      torsion.cluster.chore:
        do: give_back
        nodes: "{{ ansible_play_batch }}"
        by: [drain, upgrade, remove_node]
      delegate_to: "{{ torsion_cluster.server }}"
      run_once: true
