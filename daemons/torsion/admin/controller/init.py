"""`torsion init`: a folder from which Ansible installs a cluster."""

import shlex
import shutil
from pathlib import Path

from torsion.admin.controller.site.templates import COLLECTION
from torsion.commands.framework.definition import Arguments
from torsion.model.errors import Failure, listed

_FILES = ("ansible.cfg", "site.yml", "inventory/hosts.yml", "inventory/six-hosts.yml")


def run(arguments: Arguments) -> int:
    folder = Path(arguments.operands[0])
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise Failure(f"{folder} already has {listed(taken)}; choose a new folder")
    (folder / "inventory").mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        shutil.copyfile(COLLECTION / "starter" / name, folder / name)
    print(f"Wrote {listed(_FILES)} in {folder}.")
    print("inventory/hosts.yml makes this machine a cluster; six-hosts.yml shows a larger one.")
    print(f"Edit hosts.yml, then: cd {shlex.quote(str(folder))} && ansible-playbook site.yml")
    if folder.stat().st_mode & 0o002:
        print("First run `chmod o-w` on it: Ansible ignores settings where anyone may write.")
    return 0
