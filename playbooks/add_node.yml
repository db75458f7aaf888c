---
# Installs the hosts of the inventory that the head does not know yet, and restarts nothing.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: add_node}

- name: Prepare the new hosts
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  roles:
    - torsion.cluster.install_state
  tasks:
    - name: Leave the others alone
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.new

    - name: Look at them
      ansible.builtin.import_role:
        name: torsion.cluster.preflight

    - name: Introduce them to the head
      ansible.builtin.import_role:
        name: torsion.cluster.membership
        tasks_from: head

    - name: Install the code and the accounts
      ansible.builtin.import_role:
        name: torsion.cluster.base

    - name: Keep their clocks
      ansible.builtin.import_role:
        name: torsion.cluster.chrony

    - name: Mount the homes
      ansible.builtin.import_role:
        name: torsion.cluster.shared_home

    - name: Limit what they keep
      ansible.builtin.import_role:
        name: torsion.cluster.retention

    - name: Set up SSH
      ansible.builtin.import_role:
        name: torsion.cluster.ssh

- name: Introduce them to the other hosts
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Refresh their hosts entries
      ansible.builtin.import_role:
        name: torsion.cluster.membership

- name: Start their daemons
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Leave the others alone
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.new

    - name: Open the door for commands
      ansible.builtin.import_role:
        name: torsion.cluster.client

    - name: Run jobs
      ansible.builtin.import_role:
        name: torsion.cluster.mom
      when: torsion_host.computes

    - name: Give the server its new nodes  # noqa: run-once[task]
      torsion.cluster.chore:
        do: admit
        nodes: "{{ ansible_play_hosts | select('in', groups.pbs_nodes | default([])) }}"
      delegate_to: "{{ torsion_cluster.server }}"
      run_once: true

- name: Note what was done
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    - name: Settle the ledger
      torsion.cluster.ledger:
        step: settle
        installed: "{{ ansible_play_hosts | select('in', torsion_install_state.new) }}"
        peers: "{{ ansible_play_hosts | select('in', torsion_install_state.installed) }}"
      loop: "{{ torsion_cluster.heads }}"
      delegate_to: "{{ item }}"

    - name: Say that there was nothing to add
      ansible.builtin.debug:
        msg: >-
          No host is new. Add it to the inventory first. For a known host that has become a node or
          has a new disk, run site.yml; for changed queues, slots or users, torsion.cluster.reconfigure.
      when: torsion_install_state.new | select('in', ansible_play_hosts_all) | length == 0

    - name: Name the hosts that were missed
      vars:
        missed: "{{ ansible_play_hosts_all | reject('in', ansible_play_hosts) }}"
      ansible.builtin.debug:
        msg: >-
          Not done on {{ missed | join(', ') }}. Once a host answers, run this again: a job that
          spans it and a new node needs its hosts entries.
      when: missed | length > 0

- name: Prove that jobs run
  hosts: pbs_nodes
  gather_facts: false
  become: true
  tasks:
    - name: Leave the others alone
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.new

    - name: Test the new nodes
      ansible.builtin.import_role:
        name: torsion.cluster.smoke_test

- name: Say what is left to do
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    # A host that has joined a group was meant to be added, and was not.
    - name: Name the changes that are left
      ansible.builtin.import_role:
        name: torsion.cluster.install_state
        tasks_from: unapplied
      vars:
        install_state_unapplied_fails: >-
          {{ torsion_install_state.unapplied | intersect(['pbs_servers', 'pbs_nodes', 'pbs_clients']) | length > 0 }}
