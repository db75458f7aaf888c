"""Records the hosts' SSH keys, and shuts out the hosts that have left."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    Variables,
)
from ansible_collections.torsion.cluster.plugins.plugin_utils.install_state import (
    InstallStateAction,
    Progress,
)
from torsion.model.errors import Failure, listed


class ActionModule(InstallStateAction):
    def update(self, progress: Progress, variables: Variables) -> None:
        given = self.options()["host_keys"]
        keys = {"".join(name): "".join(key) for name, key in given.items() if key}
        progress.ledger = progress.ledger.with_keys(keys)
        if not progress.rotating:
            progress.ledger = progress.ledger.trusting_only(self.authority())
        if progress.dismissing:
            self._dismiss(progress, variables)

    def _dismiss(self, progress: Progress, variables: Variables) -> None:
        leaving = progress.dismissing
        result = self.ask_server(variables, required=False, do="dismiss", hosts=leaving)
        self.changes += result["changes"]
        staying = leaving if result["refusal"] else list(result["busy"])
        why = "the server is not running" if result["refusal"] else "jobs still run there"
        problem = f"{listed(staying)}: not yet shut out, because {why}"
        if progress.must_dismiss and self._task.check_mode:
            staying = []
        elif progress.must_dismiss and staying:
            raise Failure(f"{problem}; run this again later")
        elif staying:
            self.say(f"{problem}; run reconfigure later, or remove_node")
        progress.ledger = progress.ledger.without([name for name in leaving if name not in staying])
        progress.dismissing = []
