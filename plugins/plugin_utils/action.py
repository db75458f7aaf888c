"""The base classes of the action plugins. They run on the controller, which has `torsion`."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import jinja2
from ansible import constants
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from ruamel.yaml import YAML

from torsion.admin.controller.site.playbook_run import PlaybookRun
from torsion.model.errors import Failure
from torsion.model.text import one_line

Result = dict[str, Any]
Variables = dict[str, Any]


def run_directory() -> Path:
    """Returns the directory of the PlaybookRun, which Ansible removes when the run ends."""
    return Path(constants.DEFAULT_LOCAL_TMP, "torsion")


class TorsionAction(ActionBase):  # type: ignore[misc]
    """An action that needs no other task to have run before it."""

    _supports_check_mode = True

    def perform(self, variables: Variables) -> Result:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: Variables | None = None) -> Result:
        super().run(tmp, task_vars)
        assert task_vars
        try:
            result = self.perform(task_vars)
        except (Failure, OSError, ValueError, jinja2.TemplateError) as error:
            raise AnsibleActionFail(str(error)) from None
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        result.pop("invocation", None)  # It would repeat every file in full.
        return result

    def options(self) -> dict[str, Any]:
        """Returns the task's arguments, checked against the documentation of its module."""
        module = import_module(type(self).__module__.replace(".action.", ".modules."))
        documented = YAML(typ="safe").load(module.DOCUMENTATION)["options"]
        for option in documented.values():
            del option["description"]
        return dict(self.validate_argument_spec(documented)[1])

    def on_host(self, variables: Variables, **arguments: object) -> Result:
        """Runs the module that has this action's name."""
        result: Result = self._execute_module(module_args=arguments, task_vars=variables)
        return result

    def module(self, name: str, variables: Variables, **arguments: object) -> Result:
        """Runs a module of the collection, and raises Failure if it fails."""
        result: Result = self._execute_module(f"torsion.cluster.{name}", arguments, None, variables)
        if result.get("failed"):
            raise Failure(str(result.get("msg") or result.get("module_stderr")))
        return result

    def ask_server(self, variables: Variables, required: bool = True, **request: object) -> Result:
        """Sends a request of torsion.admin.chores.kinds to pbs_server, by way of the head."""
        return self.module("head_request", variables, request=request, require_server=required)

    def say(self, *lines: str) -> None:
        for line in lines:
            Display().display(one_line(f"  {line}"))


class ClusterAction(TorsionAction):
    """An action that needs the checked inventory, which the role `inventory` has saved."""

    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        """`host` is the one that the task is delegated to, or else its own."""
        raise NotImplementedError

    def rendered(
        self, files: Iterable[Variables], run: PlaybookRun, host: str, variables: Variables
    ) -> list[Variables]:
        """Returns files as managed_files takes them, with each template replaced by its text."""
        copies, dry_run = [dict(file) for file in files], self._task.check_mode
        for file in copies:
            if template := file.pop("template", None):
                extra = file.pop("vars", {})
                text = run.render(template, host, dry_run, variables["hostvars"], **extra)
                file["secret" if file.pop("sensitive", False) else "content"] = text
        return copies

    def perform(self, variables: Variables) -> Result:
        host = "".join(self._task.delegate_to or variables["inventory_hostname"])
        return self.act(PlaybookRun.load(run_directory()), host, variables)
