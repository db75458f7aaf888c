---
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: site}
  tags: always

- name: Run the site's own hooks/pre.yml
  ansible.builtin.import_playbook: hooks/pre.yml
  tags: pre_hook

# The hosts are given as a pattern, so that a group which the inventory lacks causes no warning.
- name: Prepare every host
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  roles:
    - role: torsion.cluster.install_state
      select_head_purpose: "{{ 'restore' if install_state_restoring else 'install' }}"
      install_state_allow_uninstalled: true
      install_state_dismiss: "{{ groups.pbs_servers is subset(ansible_play_hosts_all) }}"
      tags: always
    - {role: torsion.cluster.preflight, tags: [always, preflight]}
    - torsion.cluster.host

- name: Set up the server
  hosts: pbs_servers
  gather_facts: false
  become: true
  tasks:
    - name: Run Redis
      ansible.builtin.import_role: {name: torsion.cluster.redis, rolespec_validate: false}
      tags: redis

    - name: Run pbs_server
      ansible.builtin.import_role: {name: torsion.cluster.server, rolespec_validate: false}
      tags: server

    - name: Run pbs_sched
      ansible.builtin.import_role: {name: torsion.cluster.scheduler, rolespec_validate: false}
      tags: scheduler

- name: Run trqauthd and pbs_mom
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Tell the heads outside the limit too, since any may come to lead
      ansible.builtin.import_role:
        name: torsion.cluster.membership
        tasks_from: head
      when: torsion_cluster.replicated and groups.pbs_servers is not subset(ansible_play_hosts_all)
      tags: membership

    - name: Run the daemons of a client or a node
      ansible.builtin.import_role:
        name: torsion.cluster.host
        tasks_from: daemons

- name: Declare the queues, nodes and settings, and serve the web
  hosts: pbs_servers
  gather_facts: false
  become: true
  tasks:
    - name: Declare the queues, nodes and settings
      ansible.builtin.import_role: {name: torsion.cluster.queues, rolespec_validate: false}
      tags: queues

    - name: Run torsion_web
      ansible.builtin.import_role: {name: torsion.cluster.web, rolespec_validate: false}
      tags: web

- name: Record what was installed, and shut out the users who have left
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    - name: Record the install state
      torsion.cluster.install_state:
        installed: "{{ ansible_play_hosts }}"
        skipped_roles: "{{ ansible_skip_tags }}"
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"

    - name: Name a head that was missed
      ansible.builtin.debug:
        msg: >-
          {{ item }} was not reached or is not installed. The other two heads serve, and neither may
          fail. Run site.yml again once it is back, or a bare host has its name and address.
      loop: "{{ groups.pbs_servers | reject('in', torsion_heads.available) }}"

- name: Run the smoke test
  hosts: pbs_nodes
  gather_facts: false
  become: true
  tasks:
    - name: Run a job on each node
      ansible.builtin.import_role: {name: torsion.cluster.smoke_test, rolespec_validate: false}
      tags: smoke_test

- name: Run the site's own hooks/post.yml
  ansible.builtin.import_playbook: hooks/post.yml
  tags: post_hook
