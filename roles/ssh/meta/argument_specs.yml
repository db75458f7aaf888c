---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Set up /etc/hosts, host-based SSH authentication and the users'
      keys
    options:
      pbs_address:
        type: str
        description: "The IP address at which the other hosts reach this one. By default the
          controller resolves C(ansible_host), or else the host's name. A cluster of one machine
          uses loopback. Default: resolved."
      pbs_aliases:
        type: list
        description: Further names of the host. List the host's own C(hostname) here if it
          differs from its name in the inventory.
      pbs_ssh_needs_job:
        type: bool
        default: false
        description: Whether a user may log in over SSH only while they have a job on the
          node. The session then joins that job. This has no effect on a head or a client.
      pbs_ssh_admins:
        type: list
        description: The users who are exempt from C(pbs_ssh_needs_job), besides root and
          the account that Ansible logs in as.
      pbs_users:
        type: raw
        description: The accounts that every host gets. See Users.
      pbs_shared_dirs:
        type: list
        description: Directories that all hosts already mount. Job output under them is
          written in place, and a node that loses one of them takes itself out of service.
      pbs_domain:
        type: str
        description: A DNS domain. Each host gets the alias C(NAME.DOMAIN).
      torsion_cluster:
        type: dict
        required: true
        description: The checked cluster-wide settings and the run's options. The role
          inventory sets this fact.
      torsion_heads:
        type: dict
        required: true
        description: The heads that take part, and the one to act through. The role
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
