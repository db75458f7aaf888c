---
- name: Look at the site's own certificate and key
  ansible.builtin.stat:
    path: "{{ torsion_cluster.web[item] }}"
    follow: true
    checksum_algorithm: sha256
  loop: "{{ ['certificate', 'key'] if torsion_cluster.web.certificate else [] }}"
  register: web_own

- name: Refuse a certificate or key that is not there
  ansible.builtin.fail:
    msg: >-
      pbs_web_{{ item.item }} is {{ torsion_cluster.web[item.item] }}, and {{ inventory_hostname }}
      has no such file. Put it there, or unset both variables for a certificate of the cluster's own.
  loop: "{{ web_own.results | rejectattr('stat.exists') }}"
  loop_control: {label: "{{ item.item }}"}

- name: Create the account of torsion_web
  torsion.cluster.accounts:
    groups: {}
    users: []
    daemons: [torsion-web]

- name: Configure torsion_web
  torsion.cluster.managed_files:
    restarts: [torsion_web]
    files:
      - {dest: /etc/torsion/web, directory: true, mode: "0700"}
      - {dest: /etc/torsion/web/server.crt, template: web.crt.j2}
      - {dest: /etc/torsion/web/server.key, template: web.key.j2, sensitive: true, mode: "0600"}
      - {dest: /var/spool/torque/web_priv, directory: true, owner: torsion-web, mode: "0750"}
      - {dest: /var/spool/torque/web_logs, directory: true, owner: torsion-web, mode: "0700"}
      - {dest: /etc/systemd/system/torsion_web.service, template: torsion_web.service.j2}

- name: Notice when the site's certificate has been renewed
  torsion.cluster.managed_files:
    restarts: [torsion_web]
    files:
      - {dest: /etc/torsion/web/own.sha256, content: "{{ web_own.results[0].stat.checksum }}"}
  when: torsion_cluster.web.certificate | length > 0

- name: Run torsion_web
  torsion.cluster.units:
    names: [torsion_web]
