"""Sending requests to pbs_server through the programs of torsion.admin.chores on a head."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

from ansible_collections.torsion.cluster.plugins.module_utils.store import PYTHON, is_replicated

_SERVER_PROGRAM = "/opt/torsion/current/sbin/pbs_server"


def ask_server(
    module: Any,
    request: dict[str, Any],
    required: bool = True,
    program: str = "torsion.admin.chores",
) -> dict[str, Any]:
    """Returns the module's result. Unless `required`, a stopped server only sets its `refusal`."""
    result: dict[str, Any] = {"changes": [], "notes": [], "busy": {}}
    result.update(refusal=_why_unavailable(module), installed=os.path.exists(PYTHON))
    if not result["refusal"]:
        text = json.dumps({**request, "dry_run": module.check_mode})
        status, output, error = module.run_command([PYTHON, "-I", "-m", program], data=text)
        if status and f"No module named {program}" in error:
            module.fail_json("the head runs an earlier Torsion; run torsion.cluster.upgrade first")
        elif status:
            module.fail_json(error.strip(), rc=status)
        result.update(json.loads(output))
        required = True
    if result["refusal"] and required:
        module.fail_json(result["refusal"])
    return {**result, "changed": bool(result["changes"])}


def set_attributes(module: Any, **request: object) -> None:
    """Applies the option `attributes`, and ends the module."""
    attributes = dict(_as_qmgr_text(module.params["attributes"]))
    result = ask_server(
        module, {**request, "attributes": attributes}, program="torsion.admin.chores.attributes"
    )
    for warning in result["notes"]:
        module.warn(warning)
    module.exit_json(
        changed=result["changed"],
        changes=result["changes"],
        attributes=result["attributes"],
        diff={"prepared": "\n".join(result["changes"])} if result["changed"] else {},
    )


def _as_qmgr_text(attributes: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for name, value in attributes.items():
        if isinstance(value, dict):
            yield from _as_qmgr_text(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            yield f"{prefix}{name}", ",".join(map(str, value))
        else:
            yield f"{prefix}{name}", None if value is None else str(value)


def _why_unavailable(module: Any) -> str:
    if not os.path.exists(PYTHON):
        return "Torsion is not installed on the head; run site.yml"
    if not os.path.exists(_SERVER_PROGRAM):
        return "this host is not a head; delegate the task to a host of pbs_servers"
    # With three heads, the server and the primary Redis may run on another.
    for unit in ("trqauthd",) if is_replicated() else ("torsion-redis", "pbs_server", "trqauthd"):
        if module.run_command(["systemctl", "is-active", unit])[1].strip() == "inactive":
            return f"{unit} is not running on the head; run `systemctl start {unit}` there"
    return ""
