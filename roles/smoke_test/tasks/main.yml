---
- name: Test the nodes that this run reached  # noqa: run-once[task]
  when: torsion_cluster.test_jobs and not ansible_check_mode
  run_once: true
  block:
    - name: Find a node that a new one can reach over SSH
      torsion.cluster.pbs_node_info:
      delegate_to: "{{ torsion_heads.active }}"
      register: smoke_test_others
      when: smoke_test_with_partner | default(false)

    - name: Run a test job on every node, and go from each to the next over SSH
      delegate_to: "{{ torsion_heads.active }}"
      vars:
        smoke_test_partner: "{{ smoke_test_others.free | default([]) | reject('in', ansible_play_hosts) }}"
      ansible.builtin.command:
        argv: >-
          {{ ['/opt/torsion/current/bin/torsion', 'test']
             + (['--ssh', '--user', torsion_cluster.test_user] if smoke_test_ssh | default(true) else [])
             + ansible_play_hosts + smoke_test_partner[:1] }}
      register: smoke_test_result
      changed_when: false

    - name: Show the outcome
      ansible.builtin.debug:
        msg: "{{ smoke_test_result.stdout_lines }}"
