---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Run Redis, and with three heads also Sentinel
    options:
      pbs_address:
        type: str
        description: "The IP address at which the other hosts reach this one. By default the
          controller resolves C(ansible_host), or else the host's name. A cluster of one machine
          uses loopback. Default: resolved."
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
      torsion_heads:
        type: dict
        required: true
        description: The heads that take part, and the one to act through. The role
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
