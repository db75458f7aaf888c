---
- name: Tell the heads who belongs to the cluster  # noqa: run-once[task]
  run_once: true
  block:
    - name: List the hosts' credentials, and the nodes
      torsion.cluster.managed_files:
        files: "{{ membership_head_files + (membership_sentinel_files if torsion_cluster.replicated else []) }}"
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"

    - name: Admit those credentials and no others
      torsion.cluster.redis_users:
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"

    - name: Admit those hosts through the heads' firewalls
      torsion.cluster.peers:
      loop: "{{ torsion_heads.available }}"
      delegate_to: "{{ item }}"
      when: torsion_cluster.firewall

    - name: Name a head that was missed
      ansible.builtin.debug:
        msg: >-
          {{ item }} still admits the hosts that it did before, and only those. Run site.yml as soon
          as it is back.
      loop: "{{ groups.pbs_servers | reject('in', torsion_heads.available) }}"

    - name: Share the homes with those hosts and no others
      ansible.builtin.import_role:
        name: torsion.cluster.shared_home
        tasks_from: exports
