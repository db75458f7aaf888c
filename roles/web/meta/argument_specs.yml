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
      pbs_web_pam_service:
        type: str
        description: 'The PAM service on the head that checks passwords for the Job Manager.
          Default: it takes no passwords.'
      pbs_web_pam_group:
        type: str
        description: A group that torsion_web needs for that PAM service, such as
          C(shadow).
      pbs_web_proxy_addresses:
        type: list
        description: "The addresses or networks of a proxy that may name the Job Manager's users.
          Default: no proxy is trusted."
      pbs_web_proxy_secret:
        type: str
        description: The path, on the head, of a file with the secret that this proxy
          sends.
      torsion_cluster:
        type: dict
        required: true
        description: The checked cluster-wide settings and the run's options. The role
          inventory sets this fact.
