---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Install the packages, the accounts, Torsion's code and its settings
    options:
      pbs_address:
        type: str
        description: "The IP address at which the other hosts reach this one. By default the
          controller resolves C(ansible_host), or else the host's name. A cluster of one machine
          uses loopback. Default: resolved."
      pbs_packages:
        type: list
        description: Further packages of the distribution to install, such as
          C(openmpi-bin).
      pbs_mpi:
        type: list
        description: 'The MPI libraries to install: C(openmpi), C(mpich) or both.'
      pbs_users:
        type: raw
        description: The accounts that every host gets. See Users.
      pbs_groups:
        type: raw
        description: 'The groups that every host gets, such as C({chemistry: {gid: 3000}}).'
      pbs_local_accounts:
        type: bool
        default: true
        description: Whether Torsion creates the accounts. Set it to false if they come
          from a directory service such as LDAP.
      pbs_slurm_commands:
        type: bool
        default: true
        description: Whether the hosts get C(sbatch) and Slurm's other commands. A host on
          which Slurm is installed keeps Slurm's own in any case.
      pbs_server_name:
        type: str
        description: "The suffix of job ids, and the name of the file that holds the secret.
          Default: the first head's name."
      pbs_sendmail:
        type: str
        default: /usr/sbin/sendmail
        description: The program on the head that sends mail.
      pbs_log_keep_days:
        type: int
        default: 30
        description: How many days the daemons keep their logs. With 0 they keep all.
      pbs_redis_port:
        type: int
        default: 15001
        description: The port of Redis on the head. With three heads, Sentinel takes the
          next port.
      torsion_cluster:
        type: dict
        required: true
        description: The checked cluster-wide settings and the run's options. The role
          inventory sets this fact.
      torsion_host:
        type: dict
        required: true
        description: The checked settings of this host. The role preflight sets this fact.
      torsion_distribution:
        type: dict
        required: true
        description: What this host's distribution calls things. The role preflight sets
          this fact.
      torsion_preflight:
        type: dict
        required: true
        description: What was found on this host before any change. The role preflight
          sets this fact.
