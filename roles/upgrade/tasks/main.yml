---
- name: Act through the other heads, if one has dropped out
  ansible.builtin.import_role:
    name: torsion.cluster.select_head
  when: not torsion_host.serves and upgrade_lost_a_head

# Running jobs outlive the daemons. This only keeps new ones off a node until it has passed its test.
- name: Take the nodes out of service  # noqa: run-once[task]
  torsion.cluster.pbs_node:
    name: "{{ ansible_play_batch }}"
    state: offline
    marker: upgrade
    reason: being upgraded
    ignore_unknown: true
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true

- name: Upgrade
  block:
    - name: Switch to the new code and settings
      ansible.builtin.include_role:
        name: "torsion.cluster.{{ upgrade_role }}"
      loop: "{{ upgrade_roles }}"
      loop_control: {loop_var: upgrade_role}

    - name: Note that the host still answers
      ansible.builtin.set_fact:
        upgrade_stayed: true

    - name: Act through the other heads, if one has dropped out
      ansible.builtin.import_role:
        name: torsion.cluster.select_head
      when: torsion_host.serves and upgrade_lost_a_head

    - name: Test it
      ansible.builtin.import_role:
        name: torsion.cluster.smoke_test
        tasks_from: offline
      vars:
        smoke_test_nodes: "{{ upgrade_tested }}"
  rescue:
    - name: Remember the failure
      ansible.builtin.set_fact:
        upgrade_failure: "{{ ansible_failed_result.msg | default('see above') }}"

# Heads of two releases do not keep the promises of either, so they go back together.
- name: Share the failure of another head
  ansible.builtin.set_fact:
    upgrade_failure: "{{ upgrade_failed[0] }} failed: {{ hostvars[upgrade_failed[0]].upgrade_failure }}"
  when: torsion_host.serves and upgrade_failure is not defined and upgrade_failed | length > 0

- name: Roll back
  ansible.builtin.import_tasks: rollback.yml
  when: upgrade_failure is defined and upgrade_rollback_point.upgrade == upgrade_staged.release

- name: Return the nodes that this took out  # noqa: run-once[task]
  torsion.cluster.pbs_node:
    name: "{{ ansible_play_batch }}"
    state: online
    marker: [upgrade]
    only_marked: true
    ignore_unknown: true
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true

- name: Stop at a failure
  ansible.builtin.fail:
    msg: >-
      The upgrade stops here, and {{ inventory_hostname }} is on the release that it had:
      {{ upgrade_failure }} -- Fix that and run this again, or take the other hosts back too with
      torsion.cluster.rollback.
  when: upgrade_failure is defined
