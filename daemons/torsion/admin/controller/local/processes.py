"""Starts, finds and stops the processes of a local cluster, and no others."""

import os
import signal
import subprocess
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from torsion.admin.local_directory import SERVER_HOST, LocalDirectory
from torsion.model.errors import Failure
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment import pids
from torsion.runtime import daemon

REDIS = "redis"
WEB = "torsion_web"
MOM_PREFIX = "pbs_mom@"
HEAD_DAEMONS = {"pbs_server": "server", "pbs_sched": "sched", "trqauthd": "authd", WEB: "web"}
_DAEMONS = {
    each.name: each
    for each in (daemon.SERVER, daemon.SCHEDULER, daemon.AUTHD, daemon.WEB, daemon.MOM)
}
_GRACE_SECONDS = 10


class Processes:
    def __init__(self, directory: LocalDirectory) -> None:
        self._directory = directory
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def running(self) -> dict[str, int]:
        moms = [path.stem for path in self._directory.run.glob(f"{MOM_PREFIX}*.pid")]
        names = [REDIS, *HEAD_DAEMONS, *sorted(moms, key=lambda name: (len(name), name))]
        return {name: process.pid for name in names if (process := self._process(name))}

    def start(self, name: str, argv: Sequence[str]) -> None:
        self.output(name).unlink(missing_ok=True)  # others may hold an earlier one open
        with open(self.output(name), "wb", opener=partial(os.open, mode=0o600)) as output:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd="/",
                start_new_session=True,
            )
        self._started[name] = process
        if started := pids.identify(process.pid):
            self._record(name).write_text(f"{started.pid}\n{self._identity(started)}\n")

    def output(self, name: str) -> Path:
        return self._directory.run / f"{name}.out"

    def check_started(self) -> None:
        """Raises Failure if a process that this object started has ended."""
        for name, process in self._started.items():
            if (status := process.poll()) is not None:
                output_lines = self.output(name).read_text(errors="replace").strip().splitlines()
                why = (
                    output_lines[-1].removeprefix(f"{name}: ")
                    if output_lines
                    else f"exit status {status}"
                )
                raise Failure(f"{name} did not start: {why} (see {self.output(name)})")

    def starting(self) -> list[str]:
        """Returns the daemons that this object started, and that have yet to take their locks."""
        return [name for name in self._started if name != REDIS and not self._has_lock(name)]

    def _has_lock(self, name: str) -> bool:
        program, _, node = name.partition("@")
        home = self._directory.home(node or SERVER_HOST)
        with suppress(OSError):
            holder = (home / _DAEMONS[program].private / f"{program}.lock").read_bytes()
            return holder == b"%d\n" % self._started[name].pid
        return False

    def stop(self, names: Iterable[str]) -> None:
        names = list(names)
        for number in (signal.SIGTERM, signal.SIGKILL):
            for process in filter(None, map(self._process, names)):
                process.send(number)
                process.send(signal.SIGCONT)
            deadline = time.monotonic() + _GRACE_SECONDS
            while any(map(self._process, names)) and time.monotonic() < deadline:
                time.sleep(0.01)
        for name in names:
            if stuck := self._process(name):
                raise Failure(f"{name} (process {stuck.pid}) does not end; is its disk hung?")
            self._record(name).unlink(missing_ok=True)
            if child := self._started.pop(name, None):
                child.wait()

    def stop_everything(self) -> None:
        """Stops daemons and jobs as a power cut would, so the next `up` reruns rerunnable jobs."""
        # This is slow to import, and only `down` needs it.
        from torsion.mom.supervisor_client import evict, kill_leftovers

        # They are listed first, since nothing leads to a daemon's descendants once it has ended.
        descendants = pids.family(filter(None, map(self._process, self.running())))
        self.stop(name for name in self.running() if name != REDIS)
        self.stop([REDIS])
        homes = list(self._directory.nodes.glob("*/"))
        for home in homes:
            evict(home)
        pids.kill_families(descendants, _GRACE_SECONDS)
        for home in homes:
            kill_leftovers(home)

    def _record(self, name: str) -> Path:
        return self._directory.run / f"{name}.pid"

    def _process(self, name: str) -> pids.ProcessId | None:
        with suppress(FileNotFoundError, ValueError):
            pid, identity = self._record(name).read_text().splitlines()
            if (process := pids.identify(int(pid))) and identity == self._identity(process):
                return process
        return None

    def _identity(self, process: pids.ProcessId) -> str:
        """This differs for a later process with the same id, and in a copy of the directory."""
        return f"{kernel.BOOT} {process.started} {self._directory.run.stat().st_ino}"
