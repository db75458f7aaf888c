"""Tells the module of the same name the addresses of the cluster's hosts."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.firewall import networks_of
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        # It is named like a template, so that it is made again when the hosts change.
        networks = run.once("networks.j2", lambda: ",".join(networks_of(run.site.hosts)).encode())
        return self.on_host(variables, networks=networks.read_text())
