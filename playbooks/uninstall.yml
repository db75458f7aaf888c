---
# Takes Torsion off the hosts, and puts back what the install set aside. Data stays unless told.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: See that no job runs
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  vars:
    force: "{{ torsion_force | default(false) | bool }}"
    advice: wait for them with torsion.cluster.drain, or end them with `-e torsion_force=true`
    heads_left: "{{ torsion_cluster.heads | reject('in', ansible_play_hosts) }}"
  roles:
    - {role: torsion.cluster.ledger, ledger_bare: true, ledger_any_secret: true, heads_purpose: uninstall}
  tasks:
    - name: Take the nodes out of service; all, if no server is left
      torsion.cluster.chore:
        do: take_out
        nodes: >-
          {{ ansible_play_hosts if heads_left | length * 2 > groups.pbs_servers | length
             else groups.all + torsion_ledger.leaving }}
        by: uninstall
        reason: Torsion was uninstalled
        if_busy: "{{ '' if force else advice }}"
        evict: "{{ force }}"
        wait: "{{ torsion_wait | default(600) }}"
        needed: false
      delegate_to: "{{ torsion_cluster.server }}"
      register: emptied

    - name: Refuse if the server cannot say
      ansible.builtin.fail:
        msg: >-
          Jobs may be running, and {{ emptied.refusal }}. To go on regardless, add
          `-e torsion_force=true`.
      when: emptied.installed and emptied.refusal != '' and not force

- name: Uninstall, the head last
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Uninstall the other hosts
      ansible.builtin.import_role:
        name: torsion.cluster.uninstall
      when: inventory_hostname not in groups.pbs_servers

    - name: Note that they must be installed again  # noqa: run-once[task]
      torsion.cluster.ledger:
        step: settle
        undone: "{{ ansible_play_hosts }}"
      loop: "{{ torsion_cluster.heads }}"
      delegate_to: "{{ item }}"
      run_once: true
      when: torsion_ledger.installed | length > 0

    - name: Uninstall the head
      ansible.builtin.import_role:
        name: torsion.cluster.uninstall
      when: inventory_hostname in groups.pbs_servers
