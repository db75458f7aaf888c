---
- name: Try the directory
  torsion.cluster.ldap_check:

- name: Configure SSSD
  torsion.cluster.site_service:
    name: ldap
    restarts: [sssd]
    files:
      - {dest: /etc/torsion, directory: true, restarts: false}
      - {dest: /etc/torsion/ldap-ca.crt, template: ldap-ca.crt.j2}
      - dest: /etc/sssd/sssd.conf
        template: sssd.conf.j2
        vars: {distribution: "{{ torsion_distribution }}"}
        sensitive: true
        mode: "{{ torsion_distribution.sssd_config_mode }}"
    steps: "{{ torsion_distribution.sssd_steps + [{'undo': 'systemctl disable --now sssd'}] }}"

- name: Run SSSD
  torsion.cluster.units:
    names: [sssd]
  register: site_services_sssd

- name: Compare the inventory's accounts with the directory's
  ansible.builtin.import_tasks: ldap_accounts.yml
  when: not (ansible_check_mode and site_services_sssd is changed)
