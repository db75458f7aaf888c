"""What the collection's actions share. They run on the controller, beside the torsion package."""

from pathlib import Path
from typing import Any

import jinja2
from ansible import constants
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from torsion.admin.controller.site.plan import PlaybookRun
from torsion.model.errors import Failure

Result = dict[str, Any]


def plan_folder() -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, "torsion")


class PlannedAction(ActionBase):  # type: ignore[misc]
    """An action on one host that follows the plan which the `inventory` action has made."""

    _supports_check_mode = True

    def act(self, plan: PlaybookRun, host: str, variables: dict[str, Any]) -> Result:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        assert task_vars
        try:
            result = self.act(
                PlaybookRun.load(plan_folder()), task_vars["inventory_hostname"], task_vars
            )
        except (Failure, OSError, ValueError, jinja2.TemplateError) as error:
            raise AnsibleActionFail(str(error)) from None
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        result.pop("invocation", None)  # every file again, in full
        return result

    def on_host(self, variables: dict[str, Any], **arguments: object) -> Result:
        """Runs the module of the same name."""
        result: Result = self._execute_module(module_args=arguments, task_vars=variables)
        return result
