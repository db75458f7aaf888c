---
# The caller lists in base_packages those that the preflight found missing.
- name: Install the distribution's packages
  ansible.builtin.package:
    name: "{{ base_packages }}"
    update_cache: true
  environment: {NEEDRESTART_SUSPEND: "1"}  # or Ubuntu's apt would restart the machine's services
  when: base_packages | length > 0 and not ansible_check_mode

# A dry run cannot ask the package manager, whose lists may be empty until they are updated.
- name: Name the packages that a real run installs
  ansible.builtin.debug:
    var: base_packages
  changed_when: true
  when: base_packages | length > 0 and ansible_check_mode
