---
# A cluster of one machine: this one. It needs systemd, and root (add -K if sudo asks for a password).
# six-hosts.yml shows several hosts, users and queues. Torsion's docs/reference/inventory.md lists every variable.

# The head node, which keeps the jobs and schedules them.
pbs_servers:
  hosts:
    localhost:
      ansible_connection: local

# The hosts that run jobs.
pbs_nodes:
  hosts:
    localhost:
      pbs_np: "{{ lookup('pipe', 'nproc') }}"  # job slots: one for each core

all:
  vars:
    # Each queue takes qmgr's attributes. The first is the default.
    pbs_queues:
      batch:
        resources_default:
          walltime: "24:00:00"

    # Whatever `set server` takes in qmgr, the scheduler's policy included.
    pbs_server_attributes:
      query_other_jobs: true  # everybody sees all jobs

    # Every account of this machine but root may submit. List those that site.yml should create.
    # pbs_users:
    #   alice: {uid: 2001}
    # pbs_managers: [alice]
