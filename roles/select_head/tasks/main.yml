---
# With one head, the role inventory has set torsion_heads already.
- name: Choose among three heads  # noqa: run-once[task]
  when: torsion_cluster.replicated
  run_once: true
  block:
    - name: Inspect each head
      torsion.cluster.head_info:
      loop: "{{ groups.pbs_servers }}"
      delegate_to: "{{ item }}"
      register: select_head_inspected

    - name: Choose the head to act through
      torsion.cluster.select_head:
        heads: "{{ select_head_inspected.results | selectattr('head', 'defined') | map(attribute='head') }}"
        purpose: "{{ select_head_purpose }}"
      register: select_head_chosen

    - name: Publish the choice as a fact  # noqa: var-naming[no-role-prefix]
      ansible.builtin.set_fact:
        torsion_heads: "{{ select_head_chosen.heads }}"
