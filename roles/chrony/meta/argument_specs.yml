---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Synchronize the clocks with chrony, if pbs_chrony is true
    options:
      pbs_chrony:
        type: bool
        default: false
        description: Whether chrony keeps the hosts' clocks synchronized.
      pbs_time_servers:
        type: list
        description: "The NTP servers from which chrony gets the time. Default: the distribution's."
      torsion_cluster:
        type: dict
        required: true
        description: The checked cluster-wide settings and the run's options. The role
          inventory sets this fact.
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
