"""`torsion init`: writes a site directory, from which Ansible installs a cluster."""

import shlex
import shutil
from pathlib import Path

from torsion.admin.controller.site.templates import COLLECTION
from torsion.commands.framework.definition import Arguments
from torsion.model.errors import Failure, listed

_FILES = ("ansible.cfg", "site.yml", "inventory/hosts.yml", "inventory/six-hosts.yml")


def run(arguments: Arguments) -> int:
    directory = Path(arguments.operands[0])
    if taken := [name for name in _FILES if (directory / name).exists()]:
        raise Failure(f"{directory} already has {listed(taken)}; choose a new directory")
    (directory / "inventory").mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        shutil.copyfile(COLLECTION / "starter" / name, directory / name)
    print(f"Wrote {listed(_FILES)} in {directory}.")
    print("inventory/hosts.yml makes this machine a cluster; six-hosts.yml shows a larger one.")
    print(f"Edit hosts.yml, then: cd {shlex.quote(str(directory))} && ansible-playbook site.yml")
    if directory.stat().st_mode & 0o002:
        print("First run `chmod o-w` on it: Ansible ignores settings where anyone may write.")
    return 0
