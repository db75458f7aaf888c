"""Looks at each of three heads, and then chooses the one that the playbook acts through."""

from pathlib import Path
from typing import Any

import msgspec
from ansible.errors import AnsibleConnectionFailure

from ansible_collections.torsion.cluster.plugins.plugin_utils.head import HeadAction
from ansible_collections.torsion.cluster.plugins.plugin_utils.planned import Result
from torsion.admin.controller.site.heads import Head, Purpose, choose
from torsion.admin.controller.site.plan import PlaybookRun


class ActionModule(HeadAction):
    def act(self, plan: PlaybookRun, host: str, variables: dict[str, Any]) -> Result:
        options, cluster = self._task.args, dict(variables["torsion_cluster"])
        if options["step"] == "look":
            return self._look(plan, self._task.delegate_to, variables)
        if not plan.site.replicated:
            return cluster
        every = [head.name for head in plan.site.servers]
        paths = {name: _sighting(plan, name) for name in every}
        found = {
            name: msgspec.json.decode(path.read_bytes(), type=Head)
            for name, path in paths.items()
            if path.exists()
        }
        playing = variables["ansible_play_hosts_all"]
        choice = choose(plan.site, found, playing, Purpose(options["purpose"]))
        plan.amend(newest_ledger=choice.ledger)
        return cluster | {
            "server": choice.heads[0],
            "heads": choice.heads,
            "founder": choice.founder,
            "bookkeeper": choice.bookkeeper,
            "behind": list(choice.behind),
        }

    def _look(self, plan: PlaybookRun, name: str, variables: dict[str, Any]) -> Result:
        _sighting(plan, name).unlink(missing_ok=True)
        try:
            head = self.module("heads", variables)["head"]
        except AnsibleConnectionFailure as error:
            self.say(f"{name} does not answer: {str(error).strip().splitlines()[-1]}")
        else:
            _sighting(plan, name).write_text("".join(head))
        return {"changed": False}


def _sighting(plan: PlaybookRun, name: str) -> Path:
    return Path(plan.folder, f"head-{name}")
