from __future__ import annotations

DOCUMENTATION = """
module: units
short_description: Keep systemd units running, and restart those whose files have changed
description:
  - It acts on the restart marks that M(torsion.cluster.managed_files) and
    M(torsion.cluster.release) leave.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  names:
    description: The units, which are handled in this order.
    type: list
    elements: str
    required: true
  ours:
    description: >-
      Those to enable and start, if not all. Any other is restarted or reloaded only if it runs.
    type: list
    elements: str
"""

EXAMPLES = """
- name: Run pbs_mom
  torsion.cluster.units:
    names: [pbs_mom]
"""

RETURN = """
systemctl:
  description: The arguments of each call of systemctl.
  type: list
  elements: str
  returned: success
interrupted:
  description: The units that were running and were restarted.
  type: list
  elements: str
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import mark, renewal

# A mount's unit waits for ever for its server, also to unmount from one that has gone.
_SECONDS_FOR_A_MOUNT = 180
_TIMED_OUT = 124


def state_of(module: AnsibleModule, unit: str) -> dict[str, str]:
    shown = "--property=ActiveState,UnitFileState,NeedDaemonReload"
    lines = module.run_command(["systemctl", "show", shown, unit], check_rc=True)[1].splitlines()
    return dict(line.split("=", 1) for line in lines)


def commands_for(module: AnsibleModule, unit: str, state: dict[str, str]) -> list[list[str]]:
    ours = module.params["ours"] is None or unit in module.params["ours"]
    commands = [["daemon-reload"]] if state["NeedDaemonReload"] == "yes" else []
    if ours and state["UnitFileState"] != "enabled":
        commands.append(["enable", unit])
    if state["ActiveState"] != "active":
        return commands + ([["restart", unit]] if ours else [])
    marked = [action for action in ("restart", "reload") if mark(action, unit).exists()]
    return commands + [renewal(action, unit) for action in marked[:1]]


def systemctl(module: AnsibleModule, unit: str, command: list[str]) -> None:
    limit = ["timeout", str(_SECONDS_FOR_A_MOUNT)] if unit.endswith(".mount") else []
    status, _, stderr = module.run_command([*limit, "systemctl", *command])
    if limit and status == _TIMED_OUT:
        stderr = (
            f"its file server has not answered in {_SECONDS_FOR_A_MOUNT} s; if the former server"
            " is gone, drain this host and reboot it, and then run this again"
        )
    if status:
        journal = ["journalctl", "--unit", unit, "--lines=15", "--output=cat"]
        output = module.run_command(journal)[1].splitlines()
        module.fail_json(f"cannot {' '.join(command)}: {stderr.strip()}", journal=output)


def main() -> None:
    module = AnsibleModule(
        {
            "names": {"type": "list", "elements": "str", "required": True},
            "ours": {"type": "list", "elements": "str"},
        },
        supports_check_mode=True,
    )
    done, interrupted = [], []
    for unit in module.params["names"]:
        state = state_of(module, unit)
        commands = commands_for(module, unit, state)
        if state["ActiveState"] == "active" and ["restart", unit] in commands:
            interrupted.append(unit)
        done += [" ".join(command) for command in commands]
        if module.check_mode:
            continue
        for command in commands:
            systemctl(module, unit, command)
        for action in ("restart", "reload"):
            mark(action, unit).unlink(missing_ok=True)
    module.exit_json(changed=bool(done), systemctl=done, interrupted=interrupted)


if __name__ == "__main__":
    main()
