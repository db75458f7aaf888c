from __future__ import annotations

DOCUMENTATION = """
module: managed_files
short_description: Manage many files, directories and links in one round trip
description:
  - It records how it found each path, so that M(torsion.cluster.uninstall) can put it back.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  files:
    description: The paths, which are handled in this order.
    type: list
    elements: dict
    required: true
    suboptions:
      dest: {description: The path on the host., type: path, required: true}
      template: {description: The name of the template to render., type: str}
      vars: {description: Further variables for the template., type: dict}
      sensitive: {description: Keep the rendered text out of diffs and logs., type: bool}
      content: {description: The text of the file., type: str}
      block:
        description: Manage only the lines between Torsion's markers, and put new markers here.
        choices: [first, last]
      not_on_loopback: {description: Names to remove from a hosts file's 127.* lines., type: list}
      link: {description: Make a symbolic link to this target., type: str}
      directory: {description: Make a directory., type: bool}
      restarts: {description: Whether a change marks the units., type: bool, default: true}
      mode: {description: The default is 0644 or 0755. A file with a block keeps its own.}
      owner: {description: The owner., default: root}
      group: {description: The group., default: root}
  put_back:
    description: Paths to return to how they were before this module wrote them.
    type: list
    elements: str
  restarts:
    description: The units that a change marks for a restart.
    type: list
    elements: str
  reloads:
    description: The units that a change marks for a reload.
    type: list
    elements: str
"""

EXAMPLES = """
- name: Configure pbs_mom
  torsion.cluster.managed_files:
    restarts: [pbs_mom]
    files:
      - {dest: /var/spool/torque/mom_priv/config, template: mom_config.j2}
"""

RETURN = """
paths:
  description: The paths that changed.
  type: list
  elements: str
  returned: success
"""

import grp
import os
import pwd
import stat
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import (
    link_atomically,
    set_marks,
    with_block,
    write_atomically,
)
from ansible_collections.torsion.cluster.plugins.module_utils.journal import Journal

FILE_OPTIONS = {
    "dest": {"type": "path", "required": True},
    "content": {},
    "secret": {"no_log": True},
    "block": {"choices": ["first", "last"]},
    "not_on_loopback": {"type": "list", "elements": "str", "default": []},
    "link": {},
    "directory": {"type": "bool"},
    "restarts": {"type": "bool", "default": True},
    "mode": {},
    "owner": {"default": "root"},
    "group": {"default": "root"},
}


class ManagedPath:
    """One path, with its present state and its wanted state."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        self.path = Path(options["dest"])
        if options["block"] or options["directory"]:  # a site may have moved it elsewhere
            self.path = self.path.resolve()
        self.status = self.path.lstat() if os.path.lexists(self.path) else None
        self.old = self.new = None
        if not (options["link"] or options["directory"]):
            if self.status and stat.S_ISREG(self.status.st_mode):
                self.old = self.path.read_bytes().decode(errors="surrogateescape")
            self.new = options["secret"] or options["content"] or ""
            if options["block"]:
                others = off_loopback(self.old or "", options["not_on_loopback"])
                self.new = with_block(others, self.new, options["block"])
                if self.old is None and not self.new:
                    self.new = None
        self.mode = int(options["mode"] or ("0755" if options["directory"] else "0644"), 8)
        self.owner = (options["owner"], options["group"])
        if options["block"] and self.status:
            self.mode, self.owner = stat.S_IMODE(self.status.st_mode), owner_of(self.status)

    def differences(self) -> list[dict[str, str]]:
        diffs = []
        before, after = self._described()
        if self.old != self.new and self.options["secret"]:
            diffs.append(self._diff("(a secret)\n" if self.old else "", "(the right secret)\n"))
        elif self.old != self.new:
            diffs.append(self._diff(self.old or "", self.new or ""))
        if before != after and (self.status or not diffs):
            diffs.append(self._diff(f"{before}\n", f"{after}\n"))
        return diffs

    def note(self, journal: Journal, units: list[str]) -> None:
        if self.options["block"]:
            old = self.old or ""
            cut = off_loopback(old, self.options["not_on_loopback"]).splitlines()
            journal.note_block(self.path, [n for n in old.splitlines() if n not in cut], units)
        else:
            journal.note(self.path, bool(self.options["directory"]), units)

    def apply(self) -> None:
        if self.options["link"]:
            link_atomically(self.path, self.options["link"])
            return
        owner = pwd.getpwnam(self.owner[0]).pw_uid, grp.getgrnam(self.owner[1]).gr_gid
        if self.new is None:
            self.path.mkdir(parents=True, exist_ok=True)
            os.chown(self.path, *owner)
            self.path.chmod(self.mode)
        else:
            write_atomically(self.path, self.new.encode(errors="surrogateescape"), self.mode, owner)

    def _described(self) -> tuple[str, str]:
        before = after = "absent"
        if self.path.is_symlink():
            before = f"link to {os.readlink(self.path)}"
        elif self.status:
            before = f"{stat.filemode(self.status.st_mode)} {':'.join(owner_of(self.status))}"
        if self.options["link"]:
            after = f"link to {self.options['link']}"
        elif self.options["directory"] or self.new is not None:
            kind = stat.S_IFDIR if self.options["directory"] else stat.S_IFREG
            after = f"{stat.filemode(kind | self.mode)} {':'.join(self.owner)}"
        return before, after

    def _diff(self, before: str, after: str) -> dict[str, str]:
        texts = {"before": before, "after": after}
        printable = {side: text.encode(errors="replace").decode() for side, text in texts.items()}
        return {**printable, "before_header": str(self.path), "after_header": str(self.path)}


def owner_of(status: os.stat_result) -> tuple[str, str]:
    try:
        return pwd.getpwuid(status.st_uid).pw_name, grp.getgrgid(status.st_gid).gr_name
    except KeyError:
        return str(status.st_uid), str(status.st_gid)


def off_loopback(hosts: str, names: list[str]) -> str:
    """Debian gives a host's own name 127.0.1.1, which MPI would then offer to the other hosts."""
    unwanted, lines = {name.lower() for name in names}, []
    for line in hosts.splitlines(keepends=True):
        address, *words = line.partition("#")[0].split() or [""]
        kept = [word for word in words if word.lower() not in unwanted]
        if kept == words or not (address.startswith("127.") or address == "::1"):
            lines.append(line)
        elif kept:
            lines.append(" ".join([address, *kept]) + "\n")
    return "".join(lines)


def main() -> None:
    names = {"type": "list", "elements": "str", "default": []}
    files = {"type": "list", "elements": "dict", "options": FILE_OPTIONS, "required": True}
    module = AnsibleModule(
        {"files": files, "put_back": names, "restarts": names, "reloads": names},
        supports_check_mode=True,
    )
    os.umask(0o022)
    changed, diffs, marked = [], [], False
    try:
        for options in module.params["files"]:
            wanted = ManagedPath(options)
            if differences := wanted.differences():
                changed.append(options["dest"])
                diffs += differences
                marked |= options["restarts"]
                if not module.check_mode:
                    if options["restarts"]:
                        set_marks("restart", module.params["restarts"])
                        set_marks("reload", module.params["reloads"])
                    wanted.note(Journal(), module.params["restarts"] + module.params["reloads"])
                    wanted.apply()
        if paths := module.params["put_back"]:
            for done in Journal().undo_files(module.check_mode, paths):
                changed.append(done.partition(": ")[0])
                diffs.append({"prepared": done})
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}", changed=bool(changed))
    for action in ("restarts", "reloads"):
        if marked and module.params[action]:
            diffs.append({"prepared": f"This {action} {', '.join(module.params[action])}."})
    module.exit_json(changed=bool(changed), paths=changed, diff=diffs if module._diff else [])


if __name__ == "__main__":
    main()
