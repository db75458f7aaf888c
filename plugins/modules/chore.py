from __future__ import annotations

DOCUMENTATION = """
module: chore
short_description: Ask something of the live server
description: Runs on the head. The other options are a chore's fields in torsion.admin.chores.kinds.
author: The Torsion project
options:
  do: {description: The kind of chore., type: str, required: true}
  needed: {description: Fail if the server does not run., type: bool, default: true}
"""

EXAMPLES = """
- name: Let node3 drain
  torsion.cluster.chore:
    do: take_out
    nodes: [node3]
    by: drain
"""

import json
import os

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.store import PYTHON, is_replicated


def missing_part(module: AnsibleModule) -> str:
    if not os.path.exists(PYTHON):
        return "Torsion is not installed on the head; run site.yml"
    # Of three heads, another may serve.
    for unit in ("trqauthd",) if is_replicated() else ("torsion-redis", "pbs_server", "trqauthd"):
        if module.run_command(["systemctl", "is-active", unit])[1].strip() == "inactive":
            return f"{unit} is not running on the head; run `systemctl start {unit}` there"
    return ""


def main() -> None:
    module = AnsibleModule(
        {"chore": {"type": "dict", "required": True}, "needed": {"type": "bool", "default": True}},
        supports_check_mode=True,
    )
    outcome = {"refusal": missing_part(module), "installed": os.path.exists(PYTHON)}
    if not outcome["refusal"]:
        chore = json.dumps({**module.params["chore"], "dry_run": module.check_mode})
        argv = [PYTHON, "-I", "-m", "torsion.admin.chores"]
        outcome.update(json.loads(module.run_command(argv, data=chore, check_rc=True)[1]))
    if outcome["refusal"] and (module.params["needed"] or "changes" in outcome):
        module.fail_json(outcome["refusal"])
    nothing: dict[str, object] = {"changes": [], "notes": [], "busy": {}}
    module.exit_json(**{**nothing, **outcome})


if __name__ == "__main__":
    main()
