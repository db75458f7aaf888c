---
# The package would start a Redis of its own, with no password. One that was there is left alone.
- name: Keep the distribution's Redis service from starting
  torsion.cluster.managed_files:
    files:
      - {dest: "/etc/systemd/system/{{ torsion_distribution.redis_unit }}.service", link: /dev/null}
  when: torsion_distribution.redis_package in torsion_preflight.missing_packages

- name: Install the distribution's packages
  ansible.builtin.package:
    name: "{{ torsion_preflight.missing_packages }}"
    update_cache: true
  environment: {NEEDRESTART_SUSPEND: "1"}  # or Ubuntu's apt would restart the machine's services
  when: torsion_preflight.missing_packages | length > 0 and not ansible_check_mode

# A dry run cannot ask the package manager, whose lists may be empty until they are updated.
- name: Name the packages that a real run installs
  ansible.builtin.debug:
    var: torsion_preflight.missing_packages
  changed_when: true
  when: torsion_preflight.missing_packages | length > 0 and ansible_check_mode

- name: Create groups and accounts
  ansible.builtin.import_tasks: accounts.yml

- name: Install the code
  torsion.cluster.release:
    python: "{{ torsion_distribution.python }}"
    platform: "{{ torsion_preflight.platform }}"

- name: Write the host's settings and credential
  ansible.builtin.import_tasks: settings.yml
