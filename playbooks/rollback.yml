---
# Takes back the last upgrade: on the other hosts, and then on the head. Jobs run on.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: rollback}

- name: Find the way back
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  roles:
    - {role: torsion.cluster.install_state, install_state_any_secret: true, select_head_purpose: renew}
  tasks:
    - name: Ask the head which upgrade was the last  # noqa: run-once[task]
      torsion.cluster.rollback_point:
      delegate_to: "{{ torsion_cluster.server }}"
      run_once: true
      register: last

    - name: Refuse if there is none  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: >-
          The head has {{ last.current }}, which torsion.cluster.upgrade did not put there. To go
          back, install the earlier Torsion here and run site.yml.
      when: last.current not in [last.upgrade, last.release]
      run_once: true

    - name: Read each host's note
      torsion.cluster.rollback_point:
      register: upgrade_rollback_point

    - name: Find the hosts that took part in it
      ansible.builtin.set_fact:
        took_part: >-
          {{ upgrade_rollback_point.current in [upgrade_rollback_point.upgrade, upgrade_rollback_point.release]
             and upgrade_rollback_point.upgrade.rpartition('-py')[0] == last.upgrade.rpartition('-py')[0] }}

    - name: Take the other hosts back
      ansible.builtin.import_role:
        name: torsion.cluster.upgrade
        tasks_from: rollback
      when: took_part and inventory_hostname not in groups.pbs_servers

- name: Take the head back
  hosts: pbs_servers
  gather_facts: false
  become: true
  tasks:
    - name: Take it back
      ansible.builtin.import_role:
        name: torsion.cluster.upgrade
        tasks_from: rollback

- name: Prove that jobs run
  hosts: pbs_nodes
  gather_facts: false
  become: true
  tasks:
    - name: Return the nodes that an upgrade left out  # noqa: run-once[task]
      torsion.cluster.chore:
        do: give_back
        nodes: "{{ ansible_play_hosts }}"
        by: [upgrade]
      delegate_to: "{{ torsion_cluster.server }}"
      run_once: true

    - name: Test them
      ansible.builtin.import_role:
        name: torsion.cluster.smoke_test
