"""The changes to a host's SELinux policy that the cluster needs, as steps for site_service.

Torsion's own daemons have no domain, so they run unconfined. Redis, sshd, SSSD and the NFS server
are confined by the distribution's policy.
"""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from torsion.admin.controller.site.description import Host, Site
from torsion.admin.layout import Layout

Step = dict[str, str]


def selinux_steps(data: Mapping[str, Any], site: Site, host: Host) -> Iterator[Step]:
    if host.serves:
        yield _port("redis_port_t", site.redis_port)
        if site.replicated:
            yield _port("redis_port_t", site.sentinel_port)
        yield _files("redis_var_lib_t", Layout().redis_data, "(/.*)?")
        # The directory keeps its label, since Debian's policy gives Redis only files of this type.
        yield _files("redis_conf_t", Layout().redis_settings, "/.+")
        if site.shared_home:
            yield _boolean("nfs_export_all_rw")
    if site.shared_dirs:  # sshd reads a user's keys there
        yield _boolean("use_nfs_home_dirs")
    if len(site.hosts) > 1:  # a confined user's ssh needs it for host-based authentication
        yield _boolean(data["selinux_keysign_boolean"])
    uris = site.services.ldap.uris if site.services.ldap else ()
    for port in dict.fromkeys(filter(None, (urlsplit(uri).port for uri in uris))):
        yield _port("ldap_port_t", port)


def _port(label: str, port: int) -> Step:
    which = f"--proto tcp {port}"
    return {
        "unless": f"semanage port --list | grep -Eq '^{label} +tcp .* {port}(,|$)'",
        # A port that the policy has given another label can only be modified.
        "run": " || ".join(
            f"semanage port --{v} --type {label} {which}" for v in ("add", "modify")
        ),
        "undo": f"semanage port --delete {which}",
    }


def _files(label: str, directory: str, beneath: str) -> Step:
    pattern, relabel = f"'{directory}{beneath}'", f"restorecon -Ri {directory}"
    return {
        "unless": f"semanage fcontext --list --locallist | grep -Fq {pattern}",
        "run": f"semanage fcontext --add --type {label} {pattern} && {relabel}",
        "undo": f"semanage fcontext --delete {pattern} && {relabel}",
    }


def _boolean(name: str) -> Step:
    return {
        "unless": f"getsebool {name} | grep -q ' on$'",
        "run": f"setsebool -P {name} on",
        "undo": f"setsebool -P {name} off",
    }
