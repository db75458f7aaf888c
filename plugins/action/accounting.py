"""Carries the accounting files from one head to others, by way of the controller."""

from pathlib import Path
from typing import Any

from ansible_collections.torsion.cluster.plugins.plugin_utils.head import HeadAction
from ansible_collections.torsion.cluster.plugins.plugin_utils.planned import Result
from torsion.admin.controller.site.plan import PlaybookRun


class ActionModule(HeadAction):
    def act(self, plan: PlaybookRun, host: str, variables: dict[str, Any]) -> Result:
        cluster, packing = variables["torsion_cluster"], self._task.args["step"] == "pack"
        if not packing:
            self.say(f"{host} gets the accounting files of {cluster['bookkeeper']}")
        if not self._task.check_mode:
            local = Path(plan.folder, "accounting.tar.gz")
            remote = self._connection._shell.join_path(self._make_tmp_path(), local.name)
            if packing:
                self.module("accounting", variables, archive=remote, heads=cluster["behind"])
                self._connection.fetch_file(remote, str(local))
            else:
                self._transfer_file(str(local), remote)
                self.module("accounting", variables, archive=remote)
        return {"changed": not packing}
