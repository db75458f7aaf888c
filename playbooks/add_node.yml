---
# Installs the hosts of the inventory that the head does not know yet, and restarts nothing.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: add_node}
  tags: always

- name: Run the site's own hooks/pre.yml
  ansible.builtin.import_playbook: hooks/pre.yml
  tags: pre_hook

- name: Prepare the new hosts
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  roles:
    - {role: torsion.cluster.install_state, tags: always}
  tasks:
    - name: Leave the others alone
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.new
      tags: always

    - name: Run the preflight checks
      ansible.builtin.import_role:
        name: torsion.cluster.preflight
      tags: [always, preflight]

    - name: Introduce them to the head
      ansible.builtin.import_role:
        name: torsion.cluster.membership
        tasks_from: head
      tags: membership

    - name: Admit them through the other file servers' firewalls, before they mount  # noqa: run-once[task]
      torsion.cluster.peers:
      loop: >-
        {{ torsion_cluster.file_servers | reject('in', groups.pbs_servers)
           | select('in', torsion_install_state.installed) }}
      delegate_to: "{{ item }}"
      run_once: true
      when: torsion_cluster.firewall
      tags: membership

    - name: Prepare them
      ansible.builtin.import_role:
        name: torsion.cluster.host

- name: Introduce them to the other hosts
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Refresh their hosts entries
      ansible.builtin.import_role:
        name: torsion.cluster.membership
      tags: membership

- name: Start their daemons
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Leave the others alone
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.new
      tags: always

    - name: Run the daemons of a client or a node
      ansible.builtin.import_role:
        name: torsion.cluster.host
        tasks_from: daemons

    - name: Give the server its new nodes  # noqa: run-once[task]
      torsion.cluster.pbs_config:
        only_new_nodes: "{{ ansible_play_hosts | select('in', groups.pbs_nodes | default([])) }}"
      delegate_to: "{{ torsion_heads.active }}"
      run_once: true
      tags: queues

- name: Record what was done
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    - name: Record the install state
      torsion.cluster.install_state:
        installed: "{{ ansible_play_hosts | select('in', torsion_install_state.new) }}"
        peers: "{{ ansible_play_hosts | select('in', torsion_install_state.installed) }}"
        skipped_roles: "{{ ansible_skip_tags }}"
      loop: "{{ torsion_heads.available }}"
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

- name: Run the smoke test
  hosts: pbs_nodes
  gather_facts: false
  become: true
  tasks:
    - name: Leave the others alone
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.new
      tags: always

    - name: Test the new nodes
      ansible.builtin.import_role:
        name: torsion.cluster.smoke_test
      vars: {smoke_test_with_partner: true}
      tags: smoke_test

- name: Run the site's own hooks/post.yml
  ansible.builtin.import_playbook: hooks/post.yml
  tags: post_hook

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
