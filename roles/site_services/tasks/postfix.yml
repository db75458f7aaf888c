---
- name: Have Postfix pass all mail to the relay
  torsion.cluster.site_service:
    name: mail
    restarts: [postfix]
    packages: "{{ site_services_missing.mail }}"
    package_format: "{{ torsion_distribution.package_format }}"
    files:
      - {dest: /etc/postfix/torsion-relay-ca.crt, template: relay-ca.crt.j2}
      - {dest: /etc/postfix/torsion-relay-login, template: relay-login.j2, sensitive: true, mode: "0600"}
      - {dest: /etc/postfix/main.cf, template: postfix.cf.j2, vars: {distribution: "{{ torsion_distribution }}"}}
    steps:
      - undo: "! systemctl cat postfix || systemctl disable --now postfix"
