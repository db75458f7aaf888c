---
- name: Try the relay
  torsion.cluster.mail_relay_check:
  when: not (ansible_check_mode and site_services_missing.early | length > 0)

- name: Install Postfix
  when: site_services_missing.mail | length > 0
  block:
    # Without settings, Debian's package would start a mail server that listens to everybody.
    - name: Configure Postfix ahead of its package
      ansible.builtin.import_tasks: postfix.yml

    - name: Install Postfix's package
      ansible.builtin.import_role:
        name: torsion.cluster.base
        tasks_from: packages
        rolespec_validate: false
      vars:
        base_packages: "{{ site_services_missing.mail }}"

- name: Configure Postfix
  ansible.builtin.import_tasks: postfix.yml

- name: Run Postfix
  torsion.cluster.units:
    names: [postfix]
