---
# Applies queues, limits, policy, nodes and users. A change of queues alone contacts only the head.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: reconfigure}

- name: Check the hosts that are to change
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  roles:
    - {role: torsion.cluster.install_state, install_state_dismiss: true}
  tasks:
    - name: Pass over the hosts that have these users and peers
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.stale

    - name: Run the preflight checks on the others
      ansible.builtin.import_role:
        name: torsion.cluster.preflight

    - name: Compare the inventory's accounts with the directory's
      ansible.builtin.import_role:
        name: torsion.cluster.site_services
        tasks_from: ldap_accounts
        rolespec_validate: false
      when: torsion_cluster.ldap
      any_errors_fatal: true

- name: Change the live server, all or nothing
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    - name: Declare the queues, nodes and settings
      ansible.builtin.import_role:
        name: torsion.cluster.queues

    - name: Shut out the hosts that have left
      torsion.cluster.cluster_hosts:
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"

    - name: Tell the head
      ansible.builtin.import_role:
        name: torsion.cluster.membership
        tasks_from: head
      when: torsion_install_state.stale | length > 0

- name: Bring the users and peers to the hosts
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Pass over the hosts that have these users and peers
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.stale

    - name: Create groups and accounts
      ansible.builtin.import_role:
        name: torsion.cluster.base
        tasks_from: accounts

    - name: Set up SSH
      ansible.builtin.import_role:
        name: torsion.cluster.ssh

- name: Record what was done, and shut out the users who have left
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    - name: Record the install state
      torsion.cluster.install_state:
        accounts: "{{ ansible_play_hosts | select('in', torsion_install_state.stale) }}"
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"

    - name: Name the hosts that were missed
      vars:
        missed: "{{ torsion_install_state.stale | reject('in', ansible_play_hosts) }}"
      ansible.builtin.debug:
        msg: >-
          The users and hosts entries are as they were on {{ missed | join(', ') }}. Run this again
          there.
      when: missed | length > 0

    - name: Name the hosts that are not installed
      vars:
        missed: "{{ torsion_install_state.new }}"
      ansible.builtin.debug:
        msg: >-
          Run torsion.cluster.add_node to install {{ missed | join(', ') }}.
      when: missed | length > 0

    - name: Name the changes that are left
      ansible.builtin.import_role:
        name: torsion.cluster.install_state
        tasks_from: unapplied
