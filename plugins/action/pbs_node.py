"""Takes nodes offline or puts them back online, and waits for their jobs."""

import re
import time
from typing import Any

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    Result,
    TorsionAction,
    Variables,
)
from torsion.model.cluster.hostnames import short_name
from torsion.model.errors import Failure, did_you_mean, listed

_SECONDS_AT_A_TIME = 30  # An SSH connection that is silent for hours would not last.


class ActionModule(TorsionAction):
    def perform(self, variables: Variables) -> Result:
        options = self.options()
        if not (
            options["marker"] and all(re.fullmatch(r"\w+", each) for each in options["marker"])
        ):
            raise Failure(f"marker is {options['marker']}; use only letters, digits and _")
        if not options["ignore_unknown"]:
            options["name"] = self._known_names(options["name"], variables)
        if options["state"] == "offline":
            return self._take_offline(options, variables)
        return self._put_online(options, variables)

    def _known_names(self, typed_names: list[str], variables: Variables) -> list[str]:
        nodes = self.ask_server(variables, do="look").get("nodes")
        if nodes is None:
            raise Failure("the head runs an earlier Torsion; run torsion.cluster.upgrade first")
        spellings = {
            spelling.lower(): name
            for name, node in nodes.items()
            for spelling in (name, short_name(name), *node["aliases"])
        }
        for typed in typed_names:
            if typed.lower() not in spellings:
                advice = did_you_mean(typed, nodes) or f"; its nodes are {listed(nodes)}"
                raise Failure(f"the server has no node {typed}{advice}")
        return list(dict.fromkeys(spellings[typed.lower()] for typed in typed_names))

    def _put_online(self, options: dict[str, Any], variables: Variables) -> Result:
        result = self.ask_server(
            variables,
            options["require_server"],
            do="give_back",
            nodes=options["name"],
            by=options["marker"],
        )
        self.say(*result["changes"], *result["notes"])
        if result["notes"] and not options["only_marked"]:
            result |= {"failed": True, "msg": ". ".join(result["notes"])}
        return result

    def _take_offline(self, options: dict[str, Any], variables: Variables) -> Result:
        marker, patience = options["marker"][0], options["wait"]
        request = {
            "do": "take_out",
            "nodes": options["name"],
            "by": marker,
            "reason": options["reason"],
            "evict": options["evict"],
            "if_busy": options["fail_if_busy"],
            "unless_down": options["ignore_down"],
            "only_ours": options["only_marked"],
        }
        deadline, changes = time.monotonic() + patience, []
        while True:
            result = self.ask_server(variables, options["require_server"], **request)
            self.say(*result["changes"], *result["notes"])
            changes += result["changes"]
            busy = listed(f"{name} ({listed(jobs, 3)})" for name, jobs in result["busy"].items())
            left = deadline - time.monotonic()
            if not result["busy"]:
                break
            if self._task.check_mode or not patience:
                self.say(f"jobs are running on {busy}")
                break
            if left <= 0:
                raise Failure(
                    f"after {patience:g} s jobs still run on {busy}. The nodes take no more;"
                    f" run this again to go on waiting, or {_undone_by(marker)} to give up"
                )
            self.say(f"waiting for the jobs on {busy}")
            request |= {"wait": min(left, _SECONDS_AT_A_TIME), "evict": False}
        return {**result, "changes": changes, "changed": bool(changes)}


def _undone_by(marker: str) -> str:
    if marker in ("drain", "resume", "upgrade", "remove_node"):
        return "torsion.cluster.resume"
    return "site.yml" if marker == "uninstall" else "pbs_node with `state: online`"
