"""The node's directories, and the files that keep its spool id and epoch across restarts."""

import os
import secrets
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from torsion.model.job.ids import RunId
from torsion.mom.supervisor.containment.pids import PID_FILE_SUFFIX
from torsion.mom.supervisor.run_record import DRAFT_SUFFIX, record_path
from torsion.mom.supervisor.steps.saved_steps import STEPS_SUFFIX
from torsion.protocol.attach import LAUNCHER, RUNS_DIRECTORY, SOCKET_SUFFIX
from torsion.runtime.files import write_atomically

# Users may open their own files in these directories, but may not create any.
_DIRECTORIES = ("aux", "spool", "undelivered", "mom_priv/jobs", RUNS_DIRECTORY)
# The id is kept among the run records, so that it is lost whenever they are.
_ID = f"{RUNS_DIRECTORY}/id"
_EPOCH = f"{RUNS_DIRECTORY}/epoch"
# Discarded run records are kept under this prefix and overwritten. Freeing and allocating blocks is
# most of a record's cost, and on a disk mounted with `discard` pbs_mom would wait for it.
_SPARE = f"{RUNS_DIRECTORY}/spare"
_MAX_SPARES = 64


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
        self._spares = 0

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
        """Returns every part that has a run record, a draft of one or a socket."""
        try:
            names = os.listdir(f"{self.home}/{RUNS_DIRECTORY}")
        except (FileNotFoundError, NotADirectoryError):
            return []
        bare = (name.removesuffix(SOCKET_SUFFIX).removesuffix(DRAFT_SUFFIX) for name in names)
        split = {tuple(name.split(".")) for name in bare}
        return sorted(
            RunId(*map(int, fields))
            for fields in split
            if len(fields) == 4 and all(field.isdecimal() for field in fields)
        )

    def reuse_spare_record(self, run: RunId) -> None:
        """Renames a spare record, if there is one, to be the draft of this part's run record."""
        if self._spares:
            self._spares -= 1
            with suppress(OSError):
                os.rename(self._spare(), record_path(self.home, run) + DRAFT_SUFFIX)

    def discard(self, run: RunId, reusable: bool = False) -> None:
        """Removes a part's files.

        Its record is not `reusable` while a supervisor may write to it.
        """
        path = record_path(self.home, run)
        names = [path + DRAFT_SUFFIX, path, path + SOCKET_SUFFIX]
        names += [path + PID_FILE_SUFFIX, path + STEPS_SUFFIX]
        if reusable and self._spares < _MAX_SPARES:
            with suppress(OSError):
                os.rename(path, self._spare())
                self._spares += 1
                del names[:2]
        for name in names:
            with suppress(OSError):
                os.unlink(name)

    def _spare(self) -> str:
        return f"{self.home}/{_SPARE}{self._spares}"

    def _replace(self, name: str, text: str, mode: int) -> None:
        write_atomically(Path(self.home, name), os.fsencode(f"{text}\n"), mode=mode, fsync=True)
