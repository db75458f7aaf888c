---
- name: Keep pbs_server from writing accounting records meanwhile
  ansible.builtin.systemd_service:
    name: pbs_server
    state: stopped
  when: inventory_hostname in torsion_cluster.behind and not ansible_check_mode

- name: Fetch the accounting files  # noqa: run-once[task]
  torsion.cluster.accounting:
    step: pack
  delegate_to: "{{ torsion_cluster.bookkeeper }}"
  run_once: true

- name: Give them to the heads that lack them
  torsion.cluster.accounting:
    step: unpack
  when: inventory_hostname in torsion_cluster.behind

- name: Run pbs_server there
  torsion.cluster.units:
    names: [pbs_server]
  when: inventory_hostname in torsion_cluster.behind
