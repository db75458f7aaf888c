---
- name: Test the nodes that this run reached  # noqa: run-once[task]
  when: torsion_cluster.test_jobs and not ansible_check_mode
  run_once: true
  block:
    - name: Run a test job on every node
      delegate_to: "{{ torsion_heads.active }}"
      ansible.builtin.command:
        argv: "{{ ['/opt/torsion/current/bin/torsion', 'test'] + ansible_play_hosts }}"
      register: smoke_test_result
      changed_when: false

    - name: Show the outcome
      ansible.builtin.debug:
        msg: "{{ smoke_test_result.stdout_lines }}"
