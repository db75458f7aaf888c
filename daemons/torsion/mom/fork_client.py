"""pbs_mom's client of the fork server, which it starts and, if need be, restarts."""

import os
import select
import shutil
import socket
import subprocess
from collections.abc import Sequence

import msgspec

from torsion.mom.spool import lean_python
from torsion.mom.supervisor import packets
from torsion.mom.supervisor.containment.cgroup_root import own_cgroups
from torsion.mom.supervisor.containment.cgroups import UNIFIED
from torsion.protocol.attach import LARGEST_PACKET
from torsion.protocol.supervisor import ForkServerReady

_START_SECONDS = 120.0


class ForkClient:
    def __init__(self, node: str, home: str) -> None:
        # Every later fork server must achieve the same containment as the first one, so that limits
        # never weaken unnoticed.
        self.containment = ""
        self.memory = 0  # The memory that all jobs together may use, in bytes.
        self.can_fence = False
        self._arguments = node, home
        self._process: subprocess.Popen[bytes] | None = None
        self._control: socket.socket | None = None

    def ensure(self) -> socket.socket:
        """Starts the fork server unless it is running, and returns its socket. Raises OSError."""
        if self._control and self._process and self._process.poll() is None:
            return self._control
        self.stop()
        control, theirs = packets.pair()
        self._control = control
        command = [*_own_scope(), *lean_python("torsion.mom.supervisor.fork_server")]
        command += [*self._arguments, self.containment]
        with theirs:
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), cwd="/", start_new_session=True
            )
        ready = select.select([control], [], [], _START_SECONDS)[0]
        data = control.recv(LARGEST_PACKET) if ready else b""
        reply = msgspec.msgpack.decode(data, type=ForkServerReady) if data else ForkServerReady()
        if not reply.containment:
            self.stop()
            if reply.error:
                raise OSError(reply.error)
            raise ChildProcessError(f"the fork server ({command[0]}) did not start")
        self.containment, self.memory = reply.containment, reply.memory
        self.can_fence = reply.can_fence
        return control

    def send(self, request: bytes, descriptors: Sequence[int]) -> None:
        try:
            socket.send_fds(self.ensure(), [request], descriptors)
        except ConnectionError:  # The fork server died a moment ago.
            self.stop()
            socket.send_fds(self.ensure(), [request], descriptors)

    def stop(self) -> None:
        if self._control:
            self._control.close()
        if self._process:
            try:
                self._process.wait(5)
            except subprocess.TimeoutExpired:
                self._process.kill()
        self._control = self._process = None


def is_system_service() -> bool:
    return os.geteuid() == 0 and os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid())


def _own_scope() -> list[str]:
    """Returns the command prefix that puts the fork server in a systemd scope, if it needs one.

    With cgroup v2, a cgroup that enables controllers for its children may hold no process. If jobs
    were under pbs_mom's unit, systemd could not start that unit again while one ran. They get a
    delegated scope instead, which ends with the last of them.
    """
    unified = own_cgroups().get(UNIFIED, "")
    if not (is_system_service() and os.path.exists(f"{unified}/memory.max")):
        return []
    runner = shutil.which("systemd-run")
    settings = ("Delegate=yes", "TasksMax=infinity", "After=network.target remote-fs.target")
    options = [f"--property={setting}" for setting in settings]
    unit = f"--unit=pbs_jobs-{os.urandom(4).hex()}"
    return (
        [runner, "--quiet", "--scope", unit, "--description=PBS jobs", *options] if runner else []
    )
