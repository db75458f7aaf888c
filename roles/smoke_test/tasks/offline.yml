---
- name: Run a test job before other jobs may come  # noqa: run-once[task]
  ansible.builtin.command:
    argv: "{{ ['/opt/torsion/current/bin/torsion', 'test', '--offline'] + smoke_test_nodes }}"
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
  when: smoke_test_nodes | length > 0 and not ansible_check_mode
  register: smoke_test_result
  changed_when: false
  failed_when: false

- name: Fail if the test job failed
  ansible.builtin.assert:
    that: smoke_test_result.rc == 0
    success_msg: "{{ smoke_test_result.stdout }}"
    fail_msg: "{{ smoke_test_result.stdout }} {{ smoke_test_result.stderr }}"
  when: smoke_test_result is not skipped
