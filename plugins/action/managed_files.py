"""Renders the templates among a task's files, for the module of the same name."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        files = [dict(file) for file in self._task.args["files"]]
        for file in files:
            if template := file.pop("template", None):
                extra = file.pop("vars", {})
                text = run.render(
                    template, host, self._task.check_mode, variables["hostvars"], **extra
                )
                file["secret" if file.pop("sensitive", False) else "content"] = text
        return self.on_host(variables, **{**self._task.args, "files": files})
