---
# Takes back the last upgrade: on the other hosts, and then on the head. Jobs run on.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: rollback}

- name: Find what to roll back to
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  roles:
    - {role: torsion.cluster.install_state, install_state_any_secret: true, select_head_purpose: renew}
  tasks:
    - name: Find the hosts that took part in the last upgrade
      ansible.builtin.import_role:
        name: torsion.cluster.upgrade
        tasks_from: find_rollback_point

    - name: Take the other hosts back
      ansible.builtin.import_role:
        name: torsion.cluster.upgrade
        tasks_from: rollback
      when: upgrade_took_part and inventory_hostname not in groups.pbs_servers

- name: Take the head back
  hosts: pbs_servers
  gather_facts: false
  become: true
  tasks:
    - name: Take it back
      ansible.builtin.import_role:
        name: torsion.cluster.upgrade
        tasks_from: rollback

- name: Run the smoke test
  hosts: pbs_nodes
  gather_facts: false
  become: true
  tasks:
    - name: Return the nodes that an upgrade left out  # noqa: run-once[task]
      torsion.cluster.pbs_node:
        name: "{{ ansible_play_hosts }}"
        state: online
        marker: [upgrade]
        only_marked: true
        ignore_unknown: true
      delegate_to: "{{ torsion_heads.active }}"
      run_once: true

    - name: Test them
      ansible.builtin.import_role:
        name: torsion.cluster.smoke_test
      vars: {smoke_test_ssh: false}  # the previous release may not have that test
