---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Set up the firewall, SSSD, mounts, Lmod, Apptainer and mail on
      request, and SELinux
    options:
      pbs_hide_local_home:
        type: bool
        default: false
        description: Whether the shared C(/home), or one from C(pbs_mounts), may cover
          files that this host has in its own C(/home).
      pbs_apptainer:
        type: bool
        default: false
        description: Whether the host gets Apptainer.
      pbs_apptainer_package:
        type: str
        default: apptainer
        description: 'The package for C(pbs_apptainer): its name, its URL, or the path of its
          file on the host.'
      pbs_mounts:
        type: dict
        description: 'The NFS exports that every host mounts, such as C({/home: "nas:/export/home"}).
          They count among C(pbs_shared_dirs).'
      pbs_ldap_uri:
        type: list
        description: The LDAP servers from which SSSD gets accounts, such as
          C(ldaps://ldap.example.org).
      pbs_ldap_base:
        type: str
        description: 'The search base, such as C(dc=example,dc=org). Default: required with
          C(pbs_ldap_uri).'
      pbs_ldap_domain:
        type: str
        description: With it, the directory's users and groups are called C(NAME@DOMAIN).
      pbs_ldap_tls:
        type: bool
        default: true
        description: Whether an C(ldap://) server must offer StartTLS with a valid
          certificate.
      pbs_ldap_ca:
        type: str
        description: "A PEM file with the authority of the LDAP servers' certificates. The path
          starts at the inventory's directory. Default: the system's authorities."
      pbs_ldap_bind_dn:
        type: str
        description: 'The account with which SSSD reads the directory. Default: it binds anonymously.'
      pbs_ldap_password:
        type: str
        description: The password for C(pbs_ldap_bind_dn). Keep it among your vaulted
          variables.
      pbs_ldap_options:
        type: dict
        description: "Further options for SSSD's domain, such as C({ldap_schema: rfc2307bis})."
      pbs_firewall:
        type: bool
        default: false
        description: Whether each host runs a firewall that admits Torsion's ports.
      pbs_lmod:
        type: bool
        default: false
        description: Whether each host gets Lmod, which provides the C(module) command.
      pbs_module_path:
        type: list
        description: The directories of the site's module files, which go to the front of
          C(MODULEPATH).
      pbs_mail_relay:
        type: str
        description: The mail server to which the heads pass all mail, as C(HOST) or
          C(HOST:PORT).
      pbs_mail_relay_tls:
        type: bool
        default: true
        description: Whether the relay must offer TLS with a valid certificate.
      pbs_mail_relay_ca:
        type: str
        description: "A PEM file with the authority of the relay's certificate, as in C(pbs_ldap_ca).
          Default: the system's authorities."
      pbs_mail_relay_user:
        type: str
        description: The login at the relay, if it needs one.
      pbs_mail_relay_password:
        type: str
        description: The password for C(pbs_mail_relay_user). Keep it among your vaulted
          variables.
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
