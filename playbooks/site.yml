---
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: site}
  tags: always

# A pattern, so that a group which the inventory lacks brings no warning.
- name: Prepare every host
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  roles:
    - role: torsion.cluster.install_state
      select_head_purpose: install
      install_state_bare: true
      install_state_dismiss: "{{ groups.pbs_servers is subset(ansible_play_hosts_all) }}"
      tags: always
    - {role: torsion.cluster.preflight, tags: always}
    - torsion.cluster.base
    - torsion.cluster.chrony
    - torsion.cluster.shared_home
    - torsion.cluster.retention
    - torsion.cluster.ssh

- name: Set up the server
  hosts: pbs_servers
  gather_facts: false
  become: true
  roles:
    - torsion.cluster.redis
    - torsion.cluster.server
    - torsion.cluster.scheduler

- name: Open the door for commands on every host
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  pre_tasks:
    - name: Tell the heads outside the limit too, since any may come to lead
      ansible.builtin.import_role:
        name: torsion.cluster.membership
        tasks_from: head
      when: torsion_cluster.replicated and groups.pbs_servers is not subset(ansible_play_hosts_all)
  roles:
    - torsion.cluster.client

- name: Set up the compute nodes
  hosts: pbs_nodes
  gather_facts: false
  become: true
  roles:
    - torsion.cluster.mom

- name: Declare the queues, nodes and settings, and serve the web
  hosts: pbs_servers
  gather_facts: false
  become: true
  roles:
    - {role: torsion.cluster.queues, tags: queues}
    - {role: torsion.cluster.web, tags: web}

- name: Note what was installed, and shut out the users who have left
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    - name: Settle the ledger
      torsion.cluster.ledger:
        step: settle
        installed: "{{ ansible_play_hosts }}"
      loop: "{{ torsion_cluster.heads }}"
      delegate_to: "{{ item }}"

    - name: Name a head that was missed
      ansible.builtin.debug:
        msg: >-
          {{ item }} was not reached or is not installed. The other two heads serve, and neither may
          fail. Run site.yml again once it is back, or a bare host has its name and address.
      loop: "{{ groups.pbs_servers | reject('in', torsion_cluster.heads) }}"

- name: Prove that jobs run
  hosts: pbs_nodes
  gather_facts: false
  become: true
  roles:
    - {role: torsion.cluster.smoke_test, tags: smoke_test}
