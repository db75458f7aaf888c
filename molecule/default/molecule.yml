---
prerun: false
dependency:
  name: galaxy
  enabled: false
driver:
  name: default
  options:
    managed: false
    ansible_connection_options:
      ansible_connection: ssh
platforms:
  - name: head
    suite: trixie  # The nodes must all have the same MPI.
    groups: [test_hosts, pbs_servers]
  - name: node1
    groups: [test_hosts, pbs_nodes]
  - name: node2
    groups: [test_hosts, pbs_nodes]
  - name: node3
    groups: [test_hosts, pbs_nodes]
  - name: node4
    groups: [test_hosts, pbs_nodes]
  - name: node5
    groups: [test_hosts, pbs_nodes]
provisioner:
  name: ansible
  # The example is the inventory under test. What is below only says how to reach its hosts.
  ansible_args: ["--inventory=${MOLECULE_PROJECT_DIRECTORY}/inventory/six-hosts.yml"]
  config_options:
    defaults:
      forks: 10
      callback_result_format: yaml
      display_skipped_hosts: false
  inventory:
    group_vars:
      test_hosts:
        ansible_user: ansible
        ansible_python_interpreter: /usr/bin/python3
        ansible_ssh_executable: /var/lib/torsion-lab/ssh
        # sftp and scp would not go through that wrapper.
        ansible_ssh_transfer_method: piped
        ansible_pipelining: true
    host_vars:
      node5: {pbs_ssh_needs_job: true}
verifier:
  name: testinfra
  options: {v: true}
scenario:
  create_sequence: [create]
  destroy_sequence: [destroy]
  converge_sequence: [create, converge]
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
