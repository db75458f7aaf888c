---
# Gives the cluster a new secret. Both are trusted meanwhile, so no job and no command notices.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: rotate_secrets}

- name: Trust a new secret beside the old
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  pre_tasks:
    - name: Refuse to leave the head out  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: A head's secret changes too, so keep it in --limit.
      when: groups.pbs_servers is not subset(ansible_play_hosts)
      run_once: true
  roles:
    - {role: torsion.cluster.install_state, install_state_any_secret: true, select_head_purpose: renew}
  tasks:
    - name: Pass over the hosts that are not installed
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.installed

    - name: Run the preflight checks
      ansible.builtin.import_role:
        name: torsion.cluster.preflight

    - name: See that no job is cut off
      ansible.builtin.import_role:
        name: torsion.cluster.rotate_secrets

    - name: Make the new secret  # noqa: run-once[task]
      torsion.cluster.cluster_secret:
        state: rotating
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"
      run_once: true

    - name: Trust both authorities
      ansible.builtin.import_role:
        name: torsion.cluster.rotate_secrets
        tasks_from: trust

    - name: Admit both credentials
      ansible.builtin.import_role:
        name: torsion.cluster.membership
        tasks_from: head

- name: Move the hosts to it
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Pass over the hosts that are not installed
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.installed

    - name: Write the new credential
      ansible.builtin.import_role:
        name: torsion.cluster.base
        tasks_from: settings

    - name: Certify the host key anew
      ansible.builtin.import_role:
        name: torsion.cluster.ssh

    - name: Restart pbs_server
      ansible.builtin.import_role:
        name: torsion.cluster.server
      when: torsion_host.serves

    - name: Restart pbs_sched
      ansible.builtin.import_role:
        name: torsion.cluster.scheduler
      when: torsion_host.serves

    - name: Restart trqauthd
      ansible.builtin.import_role:
        name: torsion.cluster.client

    - name: Restart pbs_mom
      ansible.builtin.import_role:
        name: torsion.cluster.mom
      when: torsion_host.computes

    - name: Restart torsion_web
      ansible.builtin.import_role:
        name: torsion.cluster.web
      when: torsion_host.serves

- name: Drop the old secret
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  tasks:
    - name: Pass over the hosts that are not installed
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.installed

    - name: Stop if the head has failed  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: Both secrets are still trusted. Fix the head, and run this again.
      when: groups.pbs_servers is not subset(ansible_play_hosts)
      run_once: true

    - name: See that no job is cut off
      ansible.builtin.import_role:
        name: torsion.cluster.rotate_secrets

    - name: Note the hosts that have missed it  # noqa: run-once[task]
      torsion.cluster.install_state:
        uninstalled: "{{ torsion_install_state.installed | reject('in', ansible_play_hosts) }}"
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"
      run_once: true

    - name: Retire it  # noqa: run-once[task]
      torsion.cluster.cluster_secret:
        state: rotated
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"
      run_once: true

    - name: Restart Redis without it
      ansible.builtin.import_role:
        name: torsion.cluster.redis
      when: torsion_host.serves

    - name: Trust only the new authority
      ansible.builtin.import_role:
        name: torsion.cluster.rotate_secrets
        tasks_from: trust

    - name: Name the hosts that were missed  # noqa: run-once[task]
      vars:
        missed: "{{ torsion_install_state.installed | reject('in', ansible_play_hosts) }}"
      ansible.builtin.debug:
        msg: >-
          Shut out, with the old secret: {{ missed | join(', ') }}. Once they answer, run
          `ansible-playbook site.yml --limit {{ missed | join(',') }}`.
      when: missed | length > 0
      run_once: true

- name: Run the smoke test
  hosts: pbs_nodes
  gather_facts: false
  become: true
  tasks:
    - name: Pass over the hosts that are not installed
      ansible.builtin.meta: end_host
      when: inventory_hostname not in torsion_install_state.installed

    - name: Test the nodes
      ansible.builtin.import_role:
        name: torsion.cluster.smoke_test
