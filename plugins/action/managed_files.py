"""Renders the templates among a task's files, for the module of the same name."""

from typing import Any

from ansible_collections.torsion.cluster.plugins.plugin_utils.planned import PlannedAction, Result
from torsion.admin.controller.site.plan import PlaybookRun


class ActionModule(PlannedAction):
    def act(self, plan: PlaybookRun, host: str, variables: dict[str, Any]) -> Result:
        files = [dict(file) for file in self._task.args["files"]]
        host = self._task.delegate_to or host
        for file in files:
            if template := file.pop("template", None):
                text = plan.render(template, host, self._task.check_mode, **file.pop("vars", {}))
                file["secret" if file.pop("sensitive", False) else "content"] = text
        return self.on_host(variables, **{**self._task.args, "files": files})
