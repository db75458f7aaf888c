"""The node's folders, and the small files by which it knows itself after a restart."""

import os
import secrets
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from torsion.model.job.ids import RunId
from torsion.mom.supervisor.containment.pids import PID_FILE_SUFFIX
from torsion.mom.supervisor.run_record import DRAFT_SUFFIX, record_path
from torsion.protocol.attach import LAUNCHER, RUNS_DIRECTORY, SOCKET_SUFFIX
from torsion.runtime.files import write_atomically

# Users may reach their own files in these, and may not add any.
_DIRECTORIES = ("aux", "spool", "undelivered", "mom_priv/jobs", RUNS_DIRECTORY)
_ID = f"{RUNS_DIRECTORY}/id"  # among the records, so that it is lost whenever they are
_EPOCH = f"{RUNS_DIRECTORY}/epoch"
# Forgotten records, to be written over. Freeing and allotting blocks costs more than all the rest
# of a record, and on a disk that is told of each freed block the daemon would wait for it.
_SPARE = f"{RUNS_DIRECTORY}/spare"
_MAX_SPARES = 64


def lean_python(module: str) -> list[str]:
    """A command that runs a module's `main` from this copy of Torsion, whatever the environment."""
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
        """Empty if the node has none yet, or has lost it."""
        try:
            return Path(self.home, _ID).read_text(encoding="ascii").strip()
        except (OSError, UnicodeError):
            return ""

    def prepare(self) -> None:
        """Makes whatever is missing. Raises OSError."""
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
        """Every part with a record, a draft of one or a socket."""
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
        """As the draft of this part's record."""
        if self._spares:
            self._spares -= 1
            with suppress(OSError):
                os.rename(self._spare(), record_path(self.home, run) + DRAFT_SUFFIX)

    def discard(self, run: RunId, reusable: bool = False) -> None:
        """A record is not reusable while its supervisor may still write to it."""
        path = record_path(self.home, run)
        names = [path + DRAFT_SUFFIX, path, path + SOCKET_SUFFIX, path + PID_FILE_SUFFIX]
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
