---
# A head node and five compute nodes. Copy this over hosts.yml, and put in your own names.
# Ansible must be able to log in to each host and become root.

# The head node, which keeps the jobs and schedules them. People log in here.
# List three, and any one of them may fail.
pbs_servers:
  hosts:
    head: {ansible_host: 10.77.0.10}

# The hosts that run jobs. List the head here too if it should.
# A host that Ansible reaches by another network than its peers do also needs pbs_address.
pbs_nodes:
  hosts:
    node1: {ansible_host: 10.77.0.101}
    node2: {ansible_host: 10.77.0.102}
    node3: {ansible_host: 10.77.0.103}
    node4: {ansible_host: 10.77.0.104}
    node5: {ansible_host: 10.77.0.105, pbs_properties: [bigmem]}
  vars:
    pbs_np: 8  # job slots on each

# Further hosts from which people submit go in the group pbs_clients.

all:
  vars:
    pbs_domain: lab  # head.lab means head too
    pbs_packages: [openmpi-bin]
    pbs_web: true  # the Job Manager, at https://head.lab:8443

    # Directories that every host already mounts. Without any, output is copied back when a job ends.
    pbs_shared_dirs: [/home]

    # Each gets the same uid on every host, a home and an SSH key.
    pbs_users:
      alice:
        uid: 2001
        # ssh_keys: ["ssh-ed25519 AAAA... alice@laptop"]  # to log in from outside
      bob:
        uid: 2002
        shell: /bin/tcsh
    pbs_managers: [alice]

    # Each queue takes qmgr's attributes. The first is the default.
    pbs_queues:
      students:
        queue_type: Execution
        Priority: 40
        resources_min: {cput: "00:00:01"}
        resources_max: {cput: "96:00:00"}
        resources_default: {cput: "96:00:00"}

    # Whatever `set server` takes in qmgr, the scheduler's policy included.
    pbs_server_attributes:
      query_other_jobs: true  # everybody sees all jobs
