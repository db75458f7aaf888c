---
pbs_servers:
  hosts:
    head: {ansible_host: 10.77.0.10}

pbs_nodes:
  hosts:
    node1: {ansible_host: 10.77.0.101}
    node2: {ansible_host: 10.77.0.102}
  vars:
    pbs_np: 4
    pbs_apptainer: true

all:
  vars:
    ansible_user: ansible
    ansible_ssh_executable: /var/lib/torsion-lab/ssh
    ansible_ssh_transfer_method: piped
    ansible_timeout: 120  # for sudo, on a slow kernel

    pbs_domain: lab
    pbs_mpi: [openmpi]
    pbs_chrony: true
    pbs_firewall: true
    pbs_lmod: true
    pbs_module_path: [/nfs/plain/modules]

    # A home is on the head, on a plain mount, or on a mount that autofs makes for its user.
    pbs_shared_home: true
    pbs_mounts:
      /nfs/plain: 10.77.0.2:/srv/plain
      /nfs/auto: {source: "10.77.0.2:/srv/auto/&", autofs: true}

    pbs_ldap_uri: ldap://10.77.0.3
    pbs_ldap_base: dc=lab,dc=example,dc=org
    pbs_ldap_ca: /var/lib/torsion-lab/site.crt
    pbs_ldap_domain: lab.example.org

    pbs_mail_relay: 10.77.0.3:25
    pbs_mail_relay_ca: /var/lib/torsion-lab/site.crt

    pbs_users:
      alice: {uid: 2001}

    pbs_queues:
      batch: {}
    pbs_server_attributes:
      query_other_jobs: true
