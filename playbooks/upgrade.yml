---
# Brings the controller's version to the head and then, in batches, to the others. Jobs run on.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: upgrade}

- name: Prepare, while the old version runs
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  roles:
    - {role: torsion.cluster.install_state, select_head_purpose: renew}
  tasks:
    - name: Pass over the hosts that are not installed
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.installed

    - name: Run the preflight checks
      ansible.builtin.import_role:
        name: torsion.cluster.preflight

    - name: Send the code
      ansible.builtin.import_role:
        name: torsion.cluster.upgrade
        tasks_from: prepare

    - name: Take a backup
      ansible.builtin.import_role:
        name: torsion.cluster.backup

- name: Upgrade the head
  hosts: pbs_servers
  gather_facts: false
  become: true
  tasks:
    - name: Pass over the hosts that are not installed
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.installed

    - name: Upgrade it
      ansible.builtin.import_role:
        name: torsion.cluster.upgrade

- name: Upgrade the other hosts
  hosts: "~pbs_(nodes|clients)$,!pbs_servers"
  gather_facts: false
  become: true
  serial: "{{ torsion_batch | default([1, '25%']) }}"
  max_fail_percentage: 0
  tasks:
    - name: Pass over the hosts that are not installed
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.installed

    - name: Upgrade them
      ansible.builtin.import_role:
        name: torsion.cluster.upgrade

- name: Say what is left to do
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    - name: Name the hosts that were missed
      vars:
        missed: "{{ ansible_play_hosts_all | reject('in', ansible_play_hosts) }}"
      ansible.builtin.debug:
        msg: >-
          Still on the old version: {{ missed | join(', ') }}. Before the next upgrade, run this
          again with --limit for them, or without it if one of them is a head.
      when: missed | length > 0
