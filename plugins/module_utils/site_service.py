"""Setting up a service of the site, with a record on the host of how to undo it."""

from __future__ import annotations

import json
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.host import (
    is_active,
    renewal,
    write_atomically,
)
from ansible_collections.torsion.cluster.plugins.module_utils.journal import DIRECTORY, Journal
from ansible_collections.torsion.cluster.plugins.module_utils.managed_paths import FileChanges

RECORDS = DIRECTORY / "services"
# The first of each pair fails if another package needs this one, which then stays.
_REMOVALS = {
    "deb": "! dpkg --dry-run {1} {0} || dpkg {1} {0}",
    "rpm": "! rpm --erase --test {0} || rpm --erase {0}",
}


class CommandFailed(Exception):
    pass


class Step(NamedTuple):
    """A change that is no file. `undo` is recorded only if the host did not have it already."""

    run: str  # a shell command; empty if another task makes the change
    undo: str
    done: bool = False


@contextmanager
def reporting_failures(module: AnsibleModule) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}; fix that, and run this again")
    except CommandFailed as error:
        module.fail_json(f"{error}; fix that, and run this again")


def recorded_services() -> list[str]:
    """Returns the services that have been set up here. Any account may ask."""
    return sorted(path.stem for path in RECORDS.glob("*.json"))


class SiteService(FileChanges):
    def __init__(self, module: AnsibleModule, name: str, persist: bool = False) -> None:
        """With `persist`, a command that fails is a warning, and the others still run."""
        super().__init__(module.check_mode)
        self._persist = persist
        self._module, self._file = module, RECORDS / f"{name}.json"
        self._record: dict[str, list[str]] = {"files": [], "undo": [], "removals": []}
        if self._file.exists():
            self._record = json.loads(self._file.read_text())

    @property
    def undos(self) -> list[str]:
        return self._record["undo"]

    def succeeds(self, command: str) -> bool:
        return not self._shell(command)[0]

    def run(self, command: str) -> None:
        self.report(command)
        if not self.dry_run:
            status, stdout, stderr = self._shell(command)
            failure = f"`{command}` failed: {' '.join((stderr or stdout).split())}"
            if status and self._persist:
                self._module.warn(failure)
            elif status:
                raise CommandFailed(failure)

    def note_packages(self, names: Sequence[str], package_format: str, purge: bool) -> None:
        """Records the packages that are installed for this service alone."""
        action = "--purge" if purge else "--remove"
        removals = (_REMOVALS[package_format].format(name, action) for name in names)
        self._save(removals=[*self._record["removals"], *removals])

    def keep_files(
        self, files: Sequence[dict[str, Any]], restarts: Sequence[str], reloads: Sequence[str]
    ) -> None:
        """Writes the files, and puts back those that the service had and that are not listed."""
        wanted = [each["dest"] for each in files]
        if dropped := [name for name in self._record["files"] if name not in wanted]:
            self._put_back(dropped)
        self._save(files=wanted)
        self.write(files, restarts, reloads)

    def apply(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if not step.done:
                self._save(undo=[*self._record["undo"], step.undo])
                if step.run:
                    self.run(step.run)
        # They are undone in the reverse of the listed order, whichever run made them.
        listed = [step.undo for step in steps if step.undo in self.undos]
        self._save(undo=[each for each in self._record["undo"] if each not in listed] + listed)

    def undo_unlisted(self, steps: Collection[Step]) -> None:
        listed = {step.undo for step in steps}
        for command in [each for each in reversed(self._record["undo"]) if each not in listed]:
            self.run(command)
            self._save(undo=[each for each in self._record["undo"] if each != command])

    def remove(self) -> None:
        self.undo_unlisted(())
        for command in self._record["removals"]:
            self.run(command)
        self.keep_files((), (), ())
        if not self.dry_run:
            self._file.unlink()

    def _put_back(self, paths: list[str]) -> None:
        entries = [entry for path, entry in Journal().entries.items() if path in paths]
        units = {unit for each in entries if each["kind"] != "folder" for unit in each["units"]}
        self.put_back(paths)
        if any(path.startswith("/etc/systemd/") for path in paths):
            self.run("systemctl daemon-reload")
        for unit in sorted(units):
            if not self.dry_run and is_active(self._module, unit):
                self.run(shlex.join(["systemctl", *renewal("reload-or-restart", unit)]))

    def _save(self, **lists: list[str]) -> None:
        record = self._record | {name: list(dict.fromkeys(each)) for name, each in lists.items()}
        if not self.dry_run and (record != self._record or not self._file.exists()):
            write_atomically(self._file, json.dumps(record, indent=1).encode(), 0o600)
        self._record = record

    def _shell(self, command: str) -> tuple[int, str, str]:
        argv = ["/bin/sh", "-c", command]
        status, stdout, stderr = self._module.run_command(argv, expand_user_and_vars=False)
        return status, stdout, stderr
