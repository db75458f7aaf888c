---
# Scripts, since each of Ansible's modules takes seconds on User-Mode Linux.
- name: Set up what a site has before its cluster
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Run the host's script
      ansible.builtin.script: "{{ inventory_hostname if inventory_hostname in ['files', 'ldap'] else 'firewall' }}.sh"
      changed_when: true

    - name: Fetch the certificate of the directory and the mail relay
      ansible.builtin.command:
        argv: [cat, /etc/ssl/site.crt]
      register: certificate
      changed_when: false
      vars: {ansible_python_interpreter: /usr/bin/python3}
      when: inventory_hostname == 'ldap'

    - name: Keep it where the inventory names it
      ansible.builtin.copy:
        content: "{{ certificate.stdout }}\n"
        dest: /var/lib/torsion-lab/site.crt
        mode: "0644"
      delegate_to: localhost
      become: false
      when: inventory_hostname == 'ldap'
