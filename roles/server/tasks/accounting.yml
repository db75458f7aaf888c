---
- name: Keep pbs_server from writing accounting records meanwhile
  ansible.builtin.systemd_service:
    name: pbs_server
    state: stopped
  when: inventory_hostname in torsion_heads.behind and not ansible_check_mode

- name: Fetch the accounting files  # noqa: run-once[task]
  torsion.cluster.accounting_fetch:
    for_heads: "{{ torsion_heads.behind }}"
  delegate_to: "{{ torsion_heads.accounting_source }}"
  run_once: true

- name: Give them to the heads that lack them
  torsion.cluster.accounting_install:
  when: inventory_hostname in torsion_heads.behind

- name: Run pbs_server there
  torsion.cluster.units:
    names: [pbs_server]
  when: inventory_hostname in torsion_heads.behind
