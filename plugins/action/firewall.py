"""Tells the module of the same name which connections the host must admit."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from ansible_collections.torsion.cluster.plugins.plugin_utils.firewall import firewall_of
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        return self.on_host(variables, **self._task.args, **firewall_of(run, host, variables))
