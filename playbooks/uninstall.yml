---
# Takes Torsion off the hosts named in torsion_nodes, and puts back what the install set aside.
# Data stays unless torsion_purge is given, and a head's is then backed up first.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: uninstall}

- name: See that no job runs
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  vars:
    uninstall_options: "{{ torsion_cluster.options }}"
    uninstall_advice: wait for them with `-e torsion_wait=SECONDS`, or end them with `-e torsion_force=true`
    uninstall_heads_left: "{{ torsion_heads.available | reject('in', uninstall_options.nodes) }}"
    uninstall_purges_head: "{{ uninstall_options.purge and groups.pbs_servers | intersect(uninstall_options.nodes) | length > 0 }}"
  roles:
    - role: torsion.cluster.install_state
      select_head_purpose: uninstall
      install_state_allow_uninstalled: true
      install_state_any_secret: true
  tasks:
    - name: See that a backup can be made, before any job is ended
      torsion.cluster.backup:
        dest: "{{ uninstall_options.backup }}"
        before_purge: true
        rehearse: true
      delegate_to: "{{ torsion_heads.active }}"
      when: uninstall_purges_head

    - name: Take the nodes out of service; all, if no server is left
      torsion.cluster.pbs_node:
        name: >-
          {{ uninstall_options.nodes if uninstall_heads_left | length * 2 > groups.pbs_servers | length
             else groups.all + torsion_install_state.leaving }}
        state: offline
        marker: uninstall
        reason: Torsion was uninstalled
        fail_if_busy: "{{ '' if uninstall_options.force or uninstall_options.wait else uninstall_advice }}"
        evict: "{{ uninstall_options.force }}"
        wait: "{{ uninstall_options.wait }}"
        require_server: false
        ignore_unknown: true
      delegate_to: "{{ torsion_heads.active }}"
      register: emptied

    - name: Refuse if the server cannot say
      ansible.builtin.fail:
        msg: >-
          Jobs may be running, and {{ emptied.refusal }}. To go on regardless, add
          `-e torsion_force=true`.
      when: emptied.installed and emptied.refusal != '' and not uninstall_options.force

    - name: Back up what the purge deletes
      torsion.cluster.backup:
        dest: "{{ uninstall_options.backup }}"
        before_purge: true
      delegate_to: "{{ torsion_heads.active }}"
      when: uninstall_purges_head

- name: Uninstall, the head last
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Uninstall the other hosts
      ansible.builtin.import_role:
        name: torsion.cluster.uninstall
      when: inventory_hostname in torsion_cluster.options.nodes and inventory_hostname not in groups.pbs_servers

    - name: Note that they must be installed again  # noqa: run-once[task]
      torsion.cluster.install_state:
        uninstalled: "{{ ansible_play_hosts | select('in', torsion_cluster.options.nodes) }}"
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"
      run_once: true
      when: torsion_install_state.installed | length > 0

    - name: Uninstall the head
      ansible.builtin.import_role:
        name: torsion.cluster.uninstall
      when: inventory_hostname in torsion_cluster.options.nodes and inventory_hostname in groups.pbs_servers
