---
- name: Say that it is not known what some hosts were given
  ansible.builtin.debug:
    msg: >-
      An earlier version installed {{ torsion_install_state.unrecorded }}, so this run cannot tell whether a
      change there waits for site.yml. Run site.yml once.
  when: torsion_install_state.unrecorded != ""

- name: Name the changes that only site.yml applies
  ansible.builtin.debug:
    msg: >-
      This playbook has done its part, but cannot apply the change to
      {% for name, hosts in torsion_install_state.unapplied.items() %}{{ name }} (on {{ hosts }}){{
      "." if loop.last else ", " }}{% endfor %} Run site.yml for that.
  when: torsion_install_state.unapplied | length > 0
  failed_when: install_state_unapplied_fails
