"""Sends a head the accounting files that accounting_fetch has fetched."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        self.say(f"{host} gets the accounting files of {run.heads.accounting_source}")
        if not self._task.check_mode:
            local = run.accounting_archive
            remote = self._connection._shell.join_path(self._make_tmp_path(), local.name)
            self._transfer_file(str(local), remote)
            self.module("accounting_install", variables, archive=remote)
        return {"changed": True}
