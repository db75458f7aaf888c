---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Run the Job Manager and the REST API, if pbs_web is true
    options:
      pbs_aliases:
        type: list
        description: Further names of the host. List the host's own C(hostname) here if it
          differs from its name in the inventory.
      pbs_domain:
        type: str
        description: A DNS domain. Each host gets the alias C(NAME.DOMAIN).
      pbs_web:
        type: bool
        default: false
        description: Whether each head runs the Job Manager and the REST API.
      pbs_web_port:
        type: int
        default: 8443
        description: The HTTPS port of the Job Manager and the REST API.
      pbs_web_url:
        type: str
        description: "The address that people's browsers use. Default: C(https://HEAD:PORT)
          of the first head."
      pbs_web_certificate:
        type: str
        description: "The path, on the head, of your own TLS certificate. Default: one from
          the cluster's authority."
      pbs_web_key:
        type: str
        description: The path, on the head, of the private key for C(pbs_web_certificate).
      torsion_cluster:
        type: dict
        required: true
        description: The checked cluster-wide settings and the run's options. The role
          inventory sets this fact.
