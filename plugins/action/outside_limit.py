"""Runs a module on hosts that --limit leaves out, as Ansible runs a task on those within it."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    Result,
    TorsionAction,
    Variables,
)
from torsion.admin.controller.inventory.ansible_internals import run_delegated
from torsion.admin.controller.remote.patterns import folded

# The workers inherit this when they are forked, since an action cannot be pickled.
_visitor: list[Callable[[str], Result]] = []


def _visit(host: str) -> Result:
    result = _visitor[-1](host)
    return {key: result.get(key) for key in ("changed", "failed", "unreachable", "msg", "diff")}


class ActionModule(TorsionAction):
    _requires_connection = False

    def perform(self, variables: Variables) -> Result:
        options = self.options()
        hosts = ["".join(name) for name in options["hosts"]]
        _visitor.append(
            partial(run_delegated, self, variables, options["module"], options["arguments"])
        )
        workers = max(1, min(len(hosts), variables["ansible_forks"]))
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
            results = dict(zip(hosts, pool.map(_visit, hosts), strict=True))
        unreached = [host for host in hosts if results[host]["unreachable"]]
        if unreached:
            self.say(f"Not done on {folded(unreached)}; once a host answers, run reconfigure.")
        faults = [
            f"{host}: {result['msg']}"
            for host, result in results.items()
            if result["failed"] and not result["unreachable"]
        ]
        diffs = [result["diff"] for result in results.values() if result["diff"]]
        return {
            "changed": any(result["changed"] for result in results.values()),
            "unreached": unreached,
            "diff": diffs[0] if diffs else [],  # the others would repeat it
            **({"failed": True, "msg": "\n".join(faults)} if faults else {}),
        }
