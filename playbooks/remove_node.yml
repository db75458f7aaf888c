---
# Drains the hosts named in torsion_nodes, shuts them out, and uninstalls those that it can reach.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: remove_node}

- name: Drain the hosts
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  roles:
    - {role: torsion.cluster.install_state, install_state_remove: "{{ torsion_cluster.options.nodes }}"}
  tasks:
    - name: Wait for their jobs
      torsion.cluster.pbs_node:
        name: "{{ torsion_install_state.removing }}"
        state: offline
        marker: remove_node
        reason: leaving the cluster
        wait: "{{ torsion_cluster.options.wait }}"
        evict: "{{ torsion_cluster.options.force }}"
        ignore_unknown: true
      delegate_to: "{{ torsion_heads.active }}"

    - name: Revoke their credentials and keys
      torsion.cluster.cluster_hosts:
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"

- name: Shut them out
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Shut them out of the head
      ansible.builtin.import_role:
        name: torsion.cluster.membership
        tasks_from: head

    - name: Shut them out of the other hosts
      ansible.builtin.import_role:
        name: torsion.cluster.membership

    - name: Shut them out of the sessions that they have open
      ansible.builtin.import_role:
        name: torsion.cluster.membership
        tasks_from: close_sessions

- name: Clean them
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Leave the others alone
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.removing

    - name: See which of them answer
      ansible.builtin.ping:
      ignore_unreachable: true
      register: answer

    - name: Say that one keeps its files
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} does not answer, so Torsion's files stay on it. They open nothing."
      when: answer is unreachable

    - name: Uninstall Torsion
      ansible.builtin.import_role:
        name: torsion.cluster.uninstall
      when: answer is reachable

- name: Record what was done
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    - name: Record the install state
      torsion.cluster.install_state:
        peers: "{{ ansible_play_hosts | select('in', torsion_install_state.installed) }}"
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"

    - name: Name the hosts that were missed
      vars:
        missed: "{{ ansible_play_hosts_all | reject('in', ansible_play_hosts) }}"
      ansible.builtin.debug:
        msg: >-
          Not done on {{ missed | join(', ') }}, where SSH still trusts the removed hosts. Once a host
          answers, run torsion.cluster.reconfigure.
      when: missed | length > 0

    - name: Say what is left to do
      ansible.builtin.debug:
        msg: >-
          Now take {{ item }} out of the inventory (`torsion node remove {{ item }}`), or the next
          site.yml or add_node installs it again.
      loop: "{{ torsion_install_state.removing | select('in', groups.all) }}"
