"""The base classes of the actions that read and update the install state.

The install state is the file ledger.json on each head. The actions pass it on from task to task in
the run's directory, and update the PlaybookRun so that later templates follow it.
"""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.description import Site
from torsion.admin.controller.site.keys import Authority
from torsion.admin.controller.site.ledger import PATH, Ledger
from torsion.admin.controller.site.playbook_run import PlaybookRun
from torsion.model.errors import Failure


class Progress(msgspec.Struct):
    """What one task leaves for the next."""

    stored: str  # the file's text on the active head
    newest: str  # the newest text among all heads
    ledger: Ledger
    site: Site  # without the hosts that are leaving
    dismissing: list[str]
    must_dismiss: bool  # they were named, and the playbook has waited for their jobs
    rotating: bool = False
    old_digests: dict[str, list[str]] = {}

    @staticmethod
    def load(run: PlaybookRun) -> "Progress":
        path = Path(run.directory, "install-state")
        if not path.exists():
            raise Failure("run the role torsion.cluster.install_state first")
        return msgspec.msgpack.decode(path.read_bytes(), type=Progress)

    def save(self, run: PlaybookRun) -> None:
        Path(run.directory, "install-state").write_bytes(msgspec.msgpack.encode(self))
        trust = replace(self.ledger.trust(), old_digests=self.old_digests)
        trust = trust if self.rotating else replace(trust, old_authorities=())
        run.amend(site=self.ledger.whole(self.site), trust=trust)


class InstallStateAction(ClusterAction):
    """Runs on each head in turn. The active head is updated, and the others get a copy."""

    def update(self, progress: Progress, variables: Variables) -> None:
        """Changes `progress`, and adds to `self.changes` what else it has done."""
        raise NotImplementedError

    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        self.playbook_run, self.changes = run, list[str]()
        progress = Progress.load(run)
        if host != run.heads.active:
            before = self.module("head_file", variables, path=PATH, new=progress.newest)["text"]
            return {"changed": before != progress.newest}
        self.update(progress, variables)
        written = self._write(progress, variables)
        progress.save(self.playbook_run)
        self.say(*self.changes)
        diff = {"prepared": f"Noted in {PATH}."} if written else {}
        return {"changed": written or bool(self.changes), "changes": self.changes, "diff": diff}

    def authority(self) -> Authority:
        return self.playbook_run.keys(self._task.check_mode).authority()

    def _write(self, progress: Progress, variables: Variables) -> bool:
        if progress.ledger.text() != progress.newest:
            progress.ledger = replace(progress.ledger, serial=progress.ledger.serial + 1)
        if (text := progress.ledger.text()) == progress.stored:
            return False
        self.module("head_file", variables, path=PATH, old=progress.stored, new=text)
        if progress.newest:
            self.changes += progress.ledger.changes_since(Ledger.parse(progress.newest.encode()))
        progress.stored = progress.newest = text
        return True
