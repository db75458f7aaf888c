---
# Puts the backup named in torsion_backup on the head, and then installs the cluster around it.
- name: Check the inventory
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: restore}

- name: Check the backup and the head
  hosts: ~pbs_(servers|nodes|clients)$
  gather_facts: false
  become: true
  run_once: true
  tasks:
    - name: Refuse to leave a head out
      ansible.builtin.fail:
        msg: A restore changes every head, so keep them in --limit.
      when: groups.pbs_servers is not subset(ansible_play_hosts)

    - name: Check the other heads
      torsion.cluster.restore_info:
        src: "{{ torsion_cluster.options.backup }}"
        force: "{{ torsion_cluster.options.force }}"
      loop: "{{ groups.pbs_servers | reject('eq', torsion_heads.active) }}"
      delegate_to: "{{ item }}"

    - name: Check the first head, and take the backup's secret if the controller has none
      torsion.cluster.restore_secret:
        src: "{{ torsion_cluster.options.backup }}"
        force: "{{ torsion_cluster.options.force }}"
      delegate_to: "{{ torsion_heads.active }}"
      register: opened

    - name: Let a dry run use the secret that it has not written
      ansible.builtin.set_fact:
        pbs_secret: "{{ opened.secret }}"
      when: opened.secret is defined
      no_log: true

- name: Read the inventory again, with the secret
  ansible.builtin.import_playbook: check.yml
  vars: {inventory_playbook: restore}

- name: Restore the head's data
  hosts: pbs_servers
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles:
    - role: torsion.cluster.install_state
      select_head_purpose: restore
      install_state_allow_uninstalled: true
      install_state_restoring: true
    - torsion.cluster.preflight
  tasks:
    - name: Set up the site's services, ahead of the accounts that may come from them
      ansible.builtin.import_role: {name: torsion.cluster.site_services, rolespec_validate: false}
      tags: site_services

    - name: Install the packages, the accounts and the code
      ansible.builtin.import_role: {name: torsion.cluster.base, rolespec_validate: false}

    - name: Make the directories for it
      torsion.cluster.managed_files:
        files:
          - {dest: /var/spool/torque/server_priv, directory: true, owner: torsion-server, mode: "0750"}
          - dest: /var/lib/torsion-redis
            directory: true
            owner: "{{ torsion_distribution.redis_account }}"
            group: "{{ torsion_distribution.redis_account }}"
            mode: "0700"

    - name: Unpack the backup
      torsion.cluster.restore:
        src: "{{ torsion_cluster.options.backup }}"
        force: "{{ torsion_cluster.options.force }}"
        redis_account: "{{ torsion_distribution.redis_account }}"
      register: unpacked

- name: Install the cluster
  ansible.builtin.import_playbook: site.yml
  vars:
    inventory_playbook: restore
    install_state_restoring: true
    install_state_restored_text: "{{ hostvars[torsion_heads.active].unpacked.install_state | default('') }}"

- name: Say what is left to do
  hosts: pbs_servers
  gather_facts: false
  become: true
  tasks:
    - name: Name the next step
      ansible.builtin.debug:
        msg: >-
          The restored jobs are held, since some may have run after the backup. Look at them with
          qstat, and release them as root on the head with
          `qrls -h o $(qselect -h o -s EHRS)`.
