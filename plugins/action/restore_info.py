"""Checks that a backup can be restored on a head."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import Result, Variables
from ansible_collections.torsion.cluster.plugins.plugin_utils.restoring import RestoreAction
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(RestoreAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        backup, head = self.checked_backup(run, host, variables)
        return {"changed": False, "taken": backup.manifest.taken, "restored": head["restored"]}
