"""What the actions share that act on the head for the whole cluster."""

from typing import Any

from ansible.utils.display import Display

from ansible_collections.torsion.cluster.plugins.plugin_utils.planned import PlannedAction, Result
from torsion.admin.controller.inventory import ansible_internals
from torsion.model.errors import Failure
from torsion.model.text import one_line


class HeadAction(PlannedAction):
    def module(self, name: str, variables: dict[str, Any], **arguments: object) -> Result:
        """Raises Failure if it fails."""
        result: Result = self._execute_module(f"torsion.cluster.{name}", arguments, None, variables)
        if result.get("failed"):
            raise Failure(str(result.get("msg") or result.get("module_stderr")))
        return result

    def say(self, *lines: str) -> None:
        for line in lines:
            Display().display(one_line(f"  {line}"))

    def encrypted(self, secret: str) -> bytes | None:
        """With the run's vault password, if it has one."""
        return ansible_internals.vault_encrypt(self._loader, secret)
