"""Fetches a head's accounting files to the controller, for accounting_install."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        heads = self.options()["for_heads"]
        if not self._task.check_mode:
            local = run.accounting_archive
            remote = self._connection._shell.join_path(self._make_tmp_path(), local.name)
            self.module("accounting_fetch", variables, archive=remote, for_heads=heads)
            self._connection.fetch_file(remote, str(local))
        return {"changed": False}
