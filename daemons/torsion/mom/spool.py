"""The node's directories, and the files that keep its spool id and epoch across restarts."""

import os
import re
import secrets
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from torsion.model.job.ids import RunId
from torsion.mom.supervisor.containment.pids import PID_FILE_SUFFIX
from torsion.mom.supervisor.records.run_record import DRAFT_SUFFIX, record_path
from torsion.mom.supervisor.records.series_journal import JOURNAL_SUFFIX
from torsion.mom.supervisor.steps.saved_steps import STEPS_SUFFIX
from torsion.protocol.attach import LAUNCHER, RUNS_DIRECTORY, SOCKET_SUFFIX
from torsion.runtime.files import write_atomically

# Users may open their own files in these directories, but may not create any.
_DIRECTORIES = ("aux", "spool", "undelivered", "mom_priv/jobs", RUNS_DIRECTORY)
# The id is kept among the run records, so that it is lost whenever they are.
_ID = f"{RUNS_DIRECTORY}/id"
_EPOCH = f"{RUNS_DIRECTORY}/epoch"
_SUFFIX = re.compile("|".join(map(re.escape, (SOCKET_SUFFIX, DRAFT_SUFFIX, JOURNAL_SUFFIX))))


def lean_python(module: str) -> list[str]:
    """Returns a command that runs a module's `main` from this Torsion, whatever the environment."""
    paths = [os.path.abspath(path) for path in sys.path if path and path != os.getcwd()]
    paths.append(str(Path(__file__).parents[2]))
    code = f"import sys; sys.path[:] = {paths!r}; from {module} import main; main()"
    return [sys.executable, "-I", "-S", "-X", "utf8", "-c", code]


class Spool:
    def __init__(self, home: str) -> None:
        self.home = home
        self._prepared = False

    def identity(self) -> str:
        """Returns the spool's id, or an empty string if the node has none yet or has lost it."""
        try:
            return Path(self.home, _ID).read_text(encoding="ascii").strip()
        except (OSError, UnicodeError):
            return ""

    def prepare(self) -> None:
        """Creates the directories and files that are missing. Raises OSError."""
        for name in _DIRECTORIES:
            directory = Path(self.home, name)
            if not (self._prepared and directory.is_dir()):
                directory.mkdir(parents=True, exist_ok=True)
                directory.chmod(0o755)
        if not Path(self.home, _ID).exists():
            self._replace(_ID, secrets.token_hex(8), 0o644)
        launcher = Path(self.home, LAUNCHER)
        if not (self._prepared and launcher.exists()):
            command = shlex.join(lean_python("torsion.commands.torque.node.launcher"))
            home = shlex.quote(self.home)
            self._replace(LAUNCHER, f'#!/bin/sh\nexec {command} {home} "$@"', 0o755)
        # The first release kept the records of finished runs under these names, to write over.
        for spare in () if self._prepared else Path(self.home, RUNS_DIRECTORY).glob("spare*"):
            spare.unlink()
        self._prepared = True

    def epoch(self) -> int:
        try:
            return int(Path(self.home, _EPOCH).read_bytes())
        except (OSError, ValueError):
            return 0

    def save_epoch(self, epoch: int) -> None:
        with suppress(OSError):
            self._replace(_EPOCH, str(epoch), 0o644)

    def runs(self) -> list[RunId]:
        """Returns every part that has a run record, a draft of one, a journal or a socket."""
        names = (entry.name for entry in self._entries() if not entry.is_symlink())
        split = {tuple(_SUFFIX.sub("", name).split(".")) for name in names}
        return sorted(
            RunId(*map(int, fields))
            for fields in split
            if len(fields) == 4 and all(field.isdecimal() for field in fields)
        )

    def discard(self, run: RunId) -> None:
        """Removes a part's files."""
        path = record_path(self.home, run)
        if is_series := os.access(path + JOURNAL_SUFFIX, os.F_OK):
            self._remove_links(f"{run}{SOCKET_SUFFIX}")
        # The journal outlasts the record, whose obit would otherwise seem to be the first member's.
        suffixes = DRAFT_SUFFIX, "", SOCKET_SUFFIX, PID_FILE_SUFFIX, STEPS_SUFFIX
        for suffix in (*suffixes, JOURNAL_SUFFIX) if is_series else suffixes:
            with suppress(OSError):
                os.unlink(path + suffix)

    def _remove_links(self, target: str) -> None:
        """The socket of a series has a link under the name of its last member."""
        for entry in self._entries():
            with suppress(OSError):
                if entry.is_symlink() and os.readlink(entry) == target:
                    os.unlink(entry)

    def _entries(self) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(f"{self.home}/{RUNS_DIRECTORY}"))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _replace(self, name: str, text: str, mode: int) -> None:
        write_atomically(Path(self.home, name), os.fsencode(f"{text}\n"), mode=mode, fsync=True)
