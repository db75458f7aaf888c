"""The variables of the role site_services. They are part of the table in variable_table.py."""

from torsion.admin.controller.inventory.variable import Variable

_ROLES = ("site_services",)
_PAGE = "../operators/site-services.md"

SERVICES_PER_HOST = (
    Variable(
        "pbs_apptainer",
        "bool",
        _ROLES,
        f"Whether the host gets [Apptainer]({_PAGE}#apptainer).",
        default=False,
    ),
    Variable(
        "pbs_apptainer_package",
        "str",
        _ROLES,
        "The package for `pbs_apptainer`: its name, its URL, or the path of its file on the host.",
        default="apptainer",
    ),
)

SERVICES_CLUSTER_WIDE = (
    Variable(
        "pbs_mounts",
        "dict",
        _ROLES,
        f"The [NFS exports that every host mounts]({_PAGE}#mounts-from-a-file-server), such as "
        '`{/home: "nas:/export/home"}`. They count among `pbs_shared_dirs`.',
    ),
    Variable(
        "pbs_ldap_uri",
        "list",
        _ROLES,
        f"The [LDAP servers]({_PAGE}#accounts-from-ldap-or-active-directory) from which SSSD "
        "gets accounts, such as `ldaps://ldap.example.org`.",
    ),
    Variable(
        "pbs_ldap_base",
        "str",
        _ROLES,
        "The search base, such as `dc=example,dc=org`.",
        if_unset="required with `pbs_ldap_uri`",
    ),
    Variable(
        "pbs_ldap_domain",
        "str",
        _ROLES,
        "With it, the directory's users and groups are called `NAME@DOMAIN`.",
    ),
    Variable(
        "pbs_ldap_tls",
        "bool",
        _ROLES,
        "Whether an `ldap://` server must offer StartTLS with a valid certificate.",
        default=True,
    ),
    Variable(
        "pbs_ldap_ca",
        "str",
        _ROLES,
        "A PEM file with the authority of the LDAP servers' certificates. The path starts at the "
        "inventory's directory.",
        if_unset="the system's authorities",
    ),
    Variable(
        "pbs_ldap_bind_dn",
        "str",
        _ROLES,
        "The account with which SSSD reads the directory.",
        if_unset="it binds anonymously",
    ),
    Variable(
        "pbs_ldap_password",
        "str",
        _ROLES,
        "The password for `pbs_ldap_bind_dn`. Keep it among your vaulted variables.",
    ),
    Variable(
        "pbs_ldap_options",
        "dict",
        _ROLES,
        "Further options for SSSD's domain, such as `{ldap_schema: rfc2307bis}`.",
    ),
    Variable(
        "pbs_firewall",
        "bool",
        _ROLES,
        f"Whether each host runs [a firewall]({_PAGE}#firewall) that admits Torsion's ports.",
        default=False,
    ),
    Variable(
        "pbs_lmod",
        "bool",
        _ROLES,
        f"Whether each host gets [Lmod]({_PAGE}#lmod), which provides the `module` command.",
        default=False,
    ),
    Variable(
        "pbs_module_path",
        "list",
        _ROLES,
        "The directories of the site's module files, which go to the front of `MODULEPATH`.",
    ),
    Variable(
        "pbs_mail_relay",
        "str",
        _ROLES,
        f"The [mail server]({_PAGE}#mail) to which the heads pass all mail, as `HOST` or "
        "`HOST:PORT`.",
    ),
    Variable(
        "pbs_mail_relay_tls",
        "bool",
        _ROLES,
        "Whether the relay must offer TLS with a valid certificate.",
        default=True,
    ),
    Variable(
        "pbs_mail_relay_ca",
        "str",
        _ROLES,
        "A PEM file with the authority of the relay's certificate, as in `pbs_ldap_ca`.",
        if_unset="the system's authorities",
    ),
    Variable("pbs_mail_relay_user", "str", _ROLES, "The login at the relay, if it needs one."),
    Variable(
        "pbs_mail_relay_password",
        "str",
        _ROLES,
        "The password for `pbs_mail_relay_user`. Keep it among your vaulted variables.",
    ),
)
