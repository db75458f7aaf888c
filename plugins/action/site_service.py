"""Renders the templates among a service's files, for the module of the same name."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        files = self.rendered(self._task.args.get("files", ()), run, host, variables)
        return self.on_host(variables, **{**self._task.args, "files": files})
