"""Has the head do a chore, and prints what came of it."""

import time
from typing import Any

from ansible_collections.torsion.cluster.plugins.plugin_utils.head import HeadAction
from ansible_collections.torsion.cluster.plugins.plugin_utils.planned import Result
from torsion.admin.controller.site.plan import PlaybookRun
from torsion.model.errors import Failure, listed

_SECONDS_AT_A_TIME = 30  # a connection that is silent for hours would not last


class ActionModule(HeadAction):
    def act(self, plan: PlaybookRun, host: str, variables: dict[str, Any]) -> Result:
        chore, dry_run = dict(self._task.args), self._task.check_mode
        needed = chore.pop("needed", True)
        if chore["do"] in ("apply", "admit"):
            for field, template in (("nodes_file", "nodes.j2"), ("commands", "server.qmgr.j2")):
                chore[field] = plan.render(template, plan.site.server.name, dry_run)
        patience = float(chore.pop("wait", 0))
        deadline, changes = time.monotonic() + patience, []
        while True:
            outcome = self.module("chore", variables, chore=chore, needed=needed)
            self.say(*outcome["changes"], *outcome["notes"])
            changes += outcome["changes"]
            busy = listed(f"{name} ({listed(jobs, 3)})" for name, jobs in outcome["busy"].items())
            left = deadline - time.monotonic()
            if not outcome["busy"]:
                break
            if dry_run or not patience:
                self.say(f"jobs are running on {busy}")
                break
            if left <= 0:
                undoer = "site.yml" if chore["by"] == "uninstall" else "torsion.cluster.resume"
                raise Failure(
                    f"after {patience:g} s jobs still run on {busy}. The nodes take no more;"
                    f" run this again to go on waiting, or {undoer} to give up"
                )
            self.say(f"waiting for the jobs on {busy}")
            chore |= {"wait": min(left, _SECONDS_AT_A_TIME), "evict": False}
        return {**outcome, "changes": changes, "changed": bool(changes)}
