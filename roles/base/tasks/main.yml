---
# The package would start a Redis of its own, with no password. One that was there is left alone.
- name: Keep the distribution's Redis service from starting
  torsion.cluster.managed_files:
    files:
      - {dest: "/etc/systemd/system/{{ torsion_distribution.redis_unit }}.service", link: /dev/null}
  when: torsion_distribution.redis_package in torsion_preflight.missing_packages

- name: Install the distribution's packages
  ansible.builtin.import_tasks: packages.yml
  vars:
    base_packages: "{{ torsion_preflight.missing_packages }}"

- name: Create groups and accounts
  ansible.builtin.import_tasks: accounts.yml

- name: Install the code
  torsion.cluster.release:
    python: "{{ torsion_distribution.python }}"
    platform: "{{ torsion_preflight.platform }}"

- name: Write the host's settings and credential
  ansible.builtin.import_tasks: settings.yml
