"""Tells the module of the same name the addresses of the cluster's hosts."""

from ipaddress import collapse_addresses, ip_network
from typing import Any

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.description import Site
from torsion.admin.controller.site.playbook_run import PlaybookRun


def networks_of(site: Site) -> str:
    """Returns the hosts' addresses, with adjacent ones joined to keep the line short."""
    every: list[Any] = [ip_network(host.address) for host in site.hosts]
    families = ([each for each in every if each.version == version] for version in (4, 6))
    return ",".join(str(each) for family in families for each in collapse_addresses(family))


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        # It is named like a template, so that it is made again when the hosts change.
        networks = run.once("networks.j2", lambda: networks_of(run.site).encode())
        return self.on_host(variables, networks=networks.read_text())
