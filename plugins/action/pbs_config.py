"""Renders the inventory's nodes and queues, and has the live server apply them."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        options, dry_run = self.options(), self._task.check_mode
        request = {
            field: run.render(template, run.site.server.name, dry_run, variables["hostvars"])
            for field, template in (("nodes_file", "nodes.j2"), ("commands", "server.qmgr.j2"))
        }
        nodes = options["only_new_nodes"]
        scope = {"do": "apply"} if nodes is None else {"do": "admit", "nodes": nodes}
        result = self.ask_server(variables, options["require_server"], **request, **scope)
        self.say(*result["changes"], *result["notes"])
        return result
