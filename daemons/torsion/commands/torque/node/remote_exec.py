"""Starting processes inside a job, on this machine or over OpenSSH."""

import base64
import os
import select
import shlex
import socket
import subprocess
import sys
import zlib

import msgspec
from msgspec.structs import replace

from torsion.commands.torque.node.terminal import Terminal
from torsion.model.job.spec import Environment
from torsion.model.record import Record
from torsion.model.text import one_line
from torsion.protocol.attach import (
    LARGEST_PACKET,
    LAUNCHER,
    RUNS_FOLDER,
    SOCKET_SUFFIX,
    Attach,
    AttachResult,
)
from torsion.protocol.client.node_queries import RunLocation
from torsion.runtime.sockets import short_address

UNREACHED = 255  # as ssh exits when it never got as far as the command
# Every user can read a command line, so variables travel in a variable that sshd accepts.
_CARRIER = "TORSION_VARIABLES"
# Only the system's ssh can prove this host, and a user's `Host *` is meant for other places.
_SSH = "/usr/bin/ssh -F /etc/ssh/ssh_config -oUserKnownHostsFile=none"
_SSH_OPTIONS = (
    "BatchMode=yes", "ControlPath=none", "EscapeChar=none", "LogLevel=ERROR",
    "ServerAliveInterval=15", "ServerAliveCountMax=8", f"SendEnv={_CARRIER}",
)  # fmt: skip
_NOT_FOR_SSH = ("LD_", "OPENSSL_")  # with a module's or conda's OpenSSL, it refuses to start
_OF_THE_SESSION = (b"TERM", b"DISPLAY", b"XAUTHORITY")


class RemoteExec(Record, frozen=True):
    where: RunLocation
    join: Attach
    slots: tuple[int, ...] = (0,)  # a process for each
    tally: str = ""  # say on stderr how they ended: "failures" or "all"


def whereabouts(host: str) -> RunLocation:
    """Of this job's part on `host`. Raises KeyError outside a job."""
    node, home = os.environ["TORSION_NODE"], os.environ["TORSION_NODE_HOME"]
    run = os.environ["TORSION_RUN"]
    if host.lower() in (node.lower(), "localhost"):
        return RunLocation(node, home, run, True)
    if local_nodes := os.environ.get("TORSION_LOCAL_NODES"):
        return RunLocation(host, f"{local_nodes}/{host}", run, True)
    return RunLocation(host, home, run, False)


def make(visit: RemoteExec, x11: bool = False) -> int:
    """Returns the exit status of the first process that failed."""
    if visit.where.direct:
        return _join(visit, x11)
    bare = replace(visit, join=replace(visit.join, variables={}))
    arrival = shlex.join([f"{visit.where.home}/{LAUNCHER}", "--arrive", _pack(bare)])
    command = (os.environ.get("TORSION_SSH_COMMAND", "").strip() or _SSH).split()
    command += ["-tt" if visit.join.terminal else "-T", "-Y" if x11 else "-x"]
    command += [*(f"-o{option}" for option in _SSH_OPTIONS), "--", visit.where.node, arrival]
    variables = {
        name: text for name, text in os.environ.items() if not name.startswith(_NOT_FOR_SSH)
    }
    try:
        return subprocess.call(command, env=variables | {_CARRIER: _pack(visit.join.variables)})
    except OSError as error:
        return complain(f"cannot run ssh to reach {visit.where.node}: {error.strerror}")


def arrive(packed: str, home: str) -> int:
    """The other end of `make`, which sshd runs."""
    try:
        visit = msgspec.msgpack.decode(_unpack(packed), type=RemoteExec)
        carried = _unpack(os.environ.get(_CARRIER) or _pack({}))
        variables = msgspec.msgpack.decode(carried, type=Environment)
    except (ValueError, zlib.error, msgspec.DecodeError):
        return complain("--arrive is for Torsion's own use")
    join = replace(visit.join, variables=variables)
    return _join(replace(visit, where=replace(visit.where, home=home), join=join), x11=True)


def connect(home: str, run: str) -> socket.socket:
    """Raises OSError unless the run has a live part on the node that the caller may join."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        with short_address(f"{home}/{RUNS_FOLDER}/{run}{SOCKET_SUFFIX}") as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def complain(text: str, status: int = UNREACHED) -> int:
    sys.stderr.write(f"torsion: {one_line(text)}\n")
    return status


def _join(visit: RemoteExec, x11: bool) -> int:
    where, join = visit.where, visit.join
    if join.leads:
        names = _OF_THE_SESSION if x11 else _OF_THE_SESSION[:1]
        session = {name: os.environb[name] for name in names if name in os.environb}
        join = replace(join, variables=join.variables | session)
    try:
        if join.terminal:
            with Terminal() as terminal:
                connection = _ask(where, join, [terminal.far_end] * 3)
                terminal.relay_until_readable(connection.fileno())
            return _outcome(visit, connection, 0)
        asked = {slot: _ask(where, replace(join, slot=slot), [0, 1, 2]) for slot in visit.slots}
    except (FileNotFoundError, ConnectionError):
        return complain(f"the job is not running on {where.node}")
    except PermissionError:
        return complain("only the job's owner may join it")
    except OSError as error:
        return complain(f"cannot join the job on {where.node}: {error.strerror}")
    statuses = [_outcome(visit, connection, slot) for slot, connection in asked.items()]
    return next(filter(None, statuses), 0)


def _ask(where: RunLocation, join: Attach, stdio: list[int]) -> socket.socket:
    packet = msgspec.msgpack.encode(join)
    if len(packet) > LARGEST_PACKET:
        raise OSError(0, f"the command and its variables take more than {LARGEST_PACKET} bytes")
    connection = connect(where.home, where.run)
    socket.send_fds(connection, [packet], stdio)
    return connection


def _outcome(visit: RemoteExec, connection: socket.socket, slot: int) -> int:
    events = select.poll()
    events.register(connection, select.POLLIN)
    if visit.join.leads:
        events.register(1, 0)  # without a terminal, a closed stdout is the only sign of a hang-up
    with connection:
        try:
            answered = connection.fileno() in dict(events.poll())
            data = connection.recv(LARGEST_PACKET) if answered else b""
        except ConnectionError:
            data = b""
    left = (
        msgspec.msgpack.decode(data, type=AttachResult)
        if data
        else AttachResult(UNREACHED, "the job has ended")
    )
    if left.trouble:
        complain(f"{visit.where.node}: {left.trouble}")
    if visit.tally == "all" or (visit.tally and left.status):
        sys.stderr.write(f"pbsdsh: task {slot} on {visit.where.node} exit status {left.status}\n")
    return left.status


def _pack(value: object) -> str:
    return base64.b64encode(zlib.compress(msgspec.msgpack.encode(value))).decode()


def _unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))
