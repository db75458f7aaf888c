"""Which variables only an install applies, and whether they have changed since a host's last one.

The ledger keeps a digest of each for every host. So reconfigure and add_node can name what they
leave undone, without contacting the hosts.
"""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec

from torsion.admin.controller.site.description import Host, Site
from torsion.admin.controller.site.services import Services

# reconfigure renders these too.
_LIVE_TEMPLATES = ("nodes.j2", "server.qmgr.j2")


def digests(site: Site, own_templates: Path) -> dict[str, str]:
    """Returns a line of words `VARIABLE=DIGEST` for each host."""
    templates = {
        path.name: path.read_bytes()
        for path in own_templates.glob("*.j2")
        if path.name not in _LIVE_TEMPLATES
    }
    shared = _words(_of_cluster(site) | {"templates/": templates})
    return {host.name: " ".join(shared + _words(_of_host(site, host))) for host in site.hosts}


def differences(recorded: Mapping[str, str], wanted: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns the hosts on which each variable differs, leaving out hosts with no record."""
    hosts = defaultdict(list)
    for host, line in recorded.items():
        differing = set(line.split()) ^ set(wanted[host].split()) if line else ()
        for name in {word.partition("=")[0] for word in differing}:
            hosts[name].append(host)
    return dict(sorted(hosts.items()))


def _of_cluster(site: Site) -> dict[str, object]:
    return _of_services(site.services) | {
        "pbs_servers": [(head.name, head.address) for head in site.servers],
        "pbs_server_name": site.server_name,
        "pbs_redis_port": site.redis_port,
        "pbs_shared_dirs": site.shared_dirs,
        "pbs_shared_home": site.shared_home,
        "pbs_chrony": site.chrony,
        "pbs_time_servers": site.chrony and site.time_servers,
        "pbs_qsub_config": site.qsub_options,
        "pbs_slurm_commands": not site.slurm_commands,
        "pbs_sendmail": site.sendmail,
        "pbs_log_keep_days": site.log_keep_days,
        "pbs_web": site.web.enabled,
        "pbs_web_port": site.web.enabled and site.web.port,
        "pbs_web_url": site.web.enabled and site.web.url,
        "pbs_web_certificate": site.web.enabled and site.web.certificate,
        "pbs_web_key": site.web.enabled and site.web.key,
        "pbs_web_pam_service": site.web.enabled and site.web.pam_service,
        "pbs_web_pam_group": site.web.enabled and site.web.pam_group,
        "pbs_web_proxy_addresses": site.web.enabled and site.web.proxy_addresses,
        "pbs_web_proxy_secret": site.web.enabled and site.web.proxy_secret,
    }


def _of_services(services: Services) -> dict[str, object]:
    """The passwords are left out, since a digest would let anybody test guesses."""
    ldap, relay = services.ldap, services.mail_relay
    return {
        "pbs_mounts": services.mounts,
        "pbs_ldap_uri": ldap and ldap.uris,
        "pbs_ldap_base": ldap and ldap.base,
        "pbs_ldap_domain": ldap and ldap.domain,
        "pbs_ldap_tls": ldap and not ldap.tls,
        "pbs_ldap_ca": ldap and ldap.ca,
        "pbs_ldap_bind_dn": ldap and ldap.bind_dn,
        "pbs_ldap_options": ldap and ldap.options,
        "pbs_firewall": services.firewall,
        "pbs_lmod": services.lmod,
        "pbs_module_path": services.lmod and services.module_path,
        "pbs_mail_relay": relay and relay.next_hop,
        "pbs_mail_relay_tls": relay and not relay.tls,
        "pbs_mail_relay_ca": relay and relay.ca,
        "pbs_mail_relay_user": relay and relay.user,
    }


def _of_host(site: Site, host: Host) -> dict[str, object]:
    of_node = {
        "pbs_nodes": True,
        "pbs_mom_config": host.mom_options,
        "pbs_mom_scripts": host.mom_scripts,
        "pbs_job_environment": host.job_environment,
        "pbs_undelivered_keep_days": host.undelivered_keep_days,
    }
    return (of_node if host.computes else {}) | {
        "pbs_clients": host.submits,
        "pbs_aliases": host.serves and site.web.enabled and host.aliases,  # in the certificate
        "pbs_packages": host.packages,
        "pbs_mpi": host.mpi,
        "pbs_apptainer": bool(host.apptainer),
        "pbs_apptainer_package": host.apptainer != "apptainer" and host.apptainer,
        "pbs_ssh_needs_job": host.ssh_needs_job,
        "pbs_ssh_admins": host.ssh_admins,
    }


def _words(values: Mapping[str, object]) -> list[str]:
    """An empty value has no word, which keeps the ledger of a large cluster small."""
    return [
        f"{name}={hashlib.sha256(msgspec.json.encode(value, order='sorted')).hexdigest()[:8]}"
        for name, value in values.items()
        if value
    ]
