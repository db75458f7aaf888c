from __future__ import annotations

DOCUMENTATION = """
module: release
short_description: Install Torsion's packages under /opt/torsion, and switch to them atomically
description:
  - It also repairs the files of a release, links its commands into C(/usr/local), and marks the
    daemons for a restart if their code changes.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  python:
    description: The interpreter that is to run Torsion.
    type: path
  platform:
    description: The host's Python version and machine, as in C(torsion_preflight.platform).
    type: dict
  switch:
    description: If false, the release is only put beside the one in use.
    type: bool
    default: true
  slurm_commands:
    description: Whether to offer Slurm's commands. By default the inventory decides.
    type: bool
  use:
    description: Install nothing, and switch to this kept release, or to V(previous).
    type: str
  state:
    description: V(absent) removes every release.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Install the code
  torsion.cluster.release:
    python: /usr/bin/python3
    platform: "{{ torsion_preflight.platform }}"

- name: Go back
  torsion.cluster.release:
    use: previous
"""

RETURN = """
release:
  description: The release that was installed or chosen.
  type: str
  returned: success
before:
  description: The release that was in use before this task.
  type: str
  returned: success
previous:
  description: The release that O(use=previous) would switch to.
  type: str
  returned: success
kept:
  description: All releases on the host, the latest first.
  type: list
  elements: str
  returned: success
"""

import os
from contextlib import nullcontext

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.release import Release, ReleaseStore


def run_packages(module: AnsibleModule, release: Release) -> list[str]:
    params, changes = module.params, []
    options = ["--install", "--verbose", f"--parts={','.join(params['parts'])}"]
    for package in params["packages"]:
        status, out, stderr = module.run_command(
            ["sh", package, *options, *([] if params["switch"] else ["--stage"])],
            cwd="/",
            environ_update={"TORSION_PYTHON": params["python"]},
        )
        if status:
            module.fail_json((stderr or out).strip() or f"the installer ended with {status}")
        changes += out.splitlines()[:-1]
    if release.lacking(params["parts"]):
        module.fail_json("Torsion changed on the controller during this run; run it again")
    return changes


def converge(module: AnsibleModule, releases: ReleaseStore) -> tuple[str, list[str], bool]:
    """Returns the release, the changes, and whether the packages must be sent first."""
    params, dry_run = module.params, module.check_mode
    if params["state"] == "absent":
        return "", releases.remove(dry_run), False
    release = releases.whole(params["use"]) if params["use"] else releases.release(params["name"])
    parts = release.parts() if params["use"] else params["parts"]
    if params["packages"]:
        return release.name, run_packages(module, release), False
    if lacking := release.lacking(parts):
        changes = [str(release.directory / name) for names in lacking.values() for name in names]
        changes += [
            f"{release.directory}: the part {p}" for p, names in lacking.items() if not names
        ]
        if params["switch"] and releases.named("current") != release.name:
            changes.append(f"{releases.directory}/current -> {release.name}")
        return release.name, changes, True
    if not params["switch"]:
        return release.name, [], False
    with nullcontext() if dry_run else releases.locked():
        return release.name, releases.use(release, parts, dry_run), False


def main() -> None:
    module = AnsibleModule(
        {
            "python": {"type": "path"},
            "switch": {"type": "bool", "default": True},
            "slurm_commands": {"type": "bool"},
            "use": {},
            "state": {"choices": ["present", "absent"], "default": "present"},
            # The action plugin adds these.
            "name": {},
            "parts": {"type": "list", "elements": "str"},
            "packages": {"type": "list", "elements": "path"},
        },
        required_if=[("state", "present", ("name", "use"), True)],
        required_by={"name": "python"},
        supports_check_mode=True,
    )
    os.umask(0o022)
    releases = ReleaseStore()
    before = releases.named("current")
    try:
        offered = module.params["slurm_commands"]
        chosen = (
            [] if offered is None else releases.offer_slurm_commands(offered, module.check_mode)
        )
        release, changes, needs_packages = converge(module, releases)
        changes = chosen + changes
    except LookupError as error:
        module.fail_json(str(error))
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}")
    module.exit_json(
        changed=bool(changes),
        needs_packages=needs_packages,
        release=release,
        before=before,
        previous=releases.named("previous"),
        kept=releases.kept(),
        diff={"prepared": "\n".join(changes)} if changes else {},
    )


if __name__ == "__main__":
    main()
