---
- name: Ask the head which upgrade was the last  # noqa: run-once[task]
  torsion.cluster.rollback_point:
  delegate_to: "{{ torsion_heads.active }}"
  run_once: true
  register: upgrade_last

- name: Refuse if there is none  # noqa: run-once[task]
  ansible.builtin.fail:
    msg: >-
      The head has {{ upgrade_last.current }}, which torsion.cluster.upgrade did not put there. To go
      back, install the earlier Torsion here and run site.yml.
  when: upgrade_last.current not in [upgrade_last.upgrade, upgrade_last.release]
  run_once: true

- name: Read each host's rollback point
  torsion.cluster.rollback_point:
  register: upgrade_rollback_point

- name: Find the hosts that took part in it
  ansible.builtin.set_fact:
    upgrade_took_part: >-
      {{ upgrade_rollback_point.current in [upgrade_rollback_point.upgrade, upgrade_rollback_point.release]
         and upgrade_rollback_point.upgrade.rpartition('-py')[0] == upgrade_last.upgrade.rpartition('-py')[0] }}
