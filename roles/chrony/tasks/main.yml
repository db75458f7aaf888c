---
- name: Keep the clocks together, or give chrony back to the distribution
  ansible.builtin.include_tasks:
    file: install.yml
    apply: {tags: chrony}
  when: torsion_cluster.chrony or "chrony" in torsion_preflight.traces
