---
pbs_servers:
  hosts:
    head: {ansible_host: 10.77.0.10}
    head2: {ansible_host: 10.77.0.12}
    head3: {ansible_host: 10.77.0.13}

pbs_nodes:
  hosts:
    node1: {ansible_host: 10.77.0.101, pbs_properties: [plain]}
    node2: {ansible_host: 10.77.0.102, pbs_properties: [plain]}
    # So that a server which is cut off has a node that it could give orders to.
    head:
    head2:
    head3:
  vars:
    pbs_np: 4

all:
  vars:
    ansible_user: ansible
    ansible_ssh_executable: /var/lib/torsion-lab/ssh
    ansible_ssh_transfer_method: piped
    ansible_timeout: 60  # for sudo, on a busy machine

    pbs_domain: lab
    pbs_web: true
    pbs_shared_dirs: [/home]

    pbs_users:
      alice: {uid: 2001}
      bob: {uid: 2002}

    pbs_queues:
      batch: {Priority: 10}
      steady: {max_user_run: 1}
    pbs_server_attributes:
      query_other_jobs: true
      allow_node_submit: true
