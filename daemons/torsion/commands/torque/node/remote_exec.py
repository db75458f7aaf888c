"""Starts processes inside a job, on this machine or over OpenSSH."""

import base64
import os
import select
import shlex
import socket
import subprocess
import sys
import zlib
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from torsion.commands.steps.job_socket import UNREACHED as UNREACHED
from torsion.commands.steps.job_socket import send_to_part, why_not_joined
from torsion.commands.torque.node.terminal import Terminal
from torsion.model.job.spec import Environment
from torsion.model.record import Record
from torsion.model.text import one_line
from torsion.protocol.attach import (
    LARGEST_PACKET,
    LAUNCHER,
    Attach,
    AttachResult,
)
from torsion.protocol.client.node_queries import RunLocation

# Every user can read a command line, so the environment travels in a variable that sshd accepts.
_ENVIRONMENT_VARIABLE = "TORSION_VARIABLES"
# Only the system's ssh can prove this host, and a user's `Host *` is meant for other places.
_SSH = "/usr/bin/ssh -F /etc/ssh/ssh_config -oUserKnownHostsFile=none"
_SSH_OPTIONS = (
    "BatchMode=yes", "ControlPath=none", "EscapeChar=none", "LogLevel=ERROR",
    "ServerAliveInterval=15", "ServerAliveCountMax=8", f"SendEnv={_ENVIRONMENT_VARIABLE}",
)  # fmt: skip
_NOT_FOR_SSH = ("LD_", "OPENSSL_")  # with a module's or conda's OpenSSL, it refuses to start
_OF_THE_SESSION = (b"TERM", b"DISPLAY", b"XAUTHORITY")


class RemoteExec(Record, frozen=True):
    where: RunLocation
    attach: Attach = msgspec.field(name="join")
    slots: tuple[int, ...] = (0,)  # a process for each
    # Whose exit status to print on stderr: "failures", "all" or nobody's.
    report: str = msgspec.field(default="", name="tally")
    as_agent: bool = False  # Start nothing, but serve a step's driver on stdin and stdout.


def locate_part(host: str, variables: Mapping[str, str] = os.environ) -> RunLocation:
    """Returns where this job's part on `host` is. Raises KeyError outside a job."""
    node, home = variables["TORSION_NODE"], variables["TORSION_NODE_HOME"]
    run = variables["TORSION_RUN"]
    if host.lower() in (node.lower(), "localhost"):
        return RunLocation(node, home, run, True)
    if local_nodes := variables.get("TORSION_LOCAL_NODES"):
        return RunLocation(host, f"{local_nodes}/{host}", run, True)
    return RunLocation(host, home, run, False)


def execute(remote: RemoteExec, x11: bool = False) -> int:
    """Runs the processes, and returns the exit status of the first that failed."""
    if remote.where.direct:
        return _attach(remote, x11)
    command, variables = ssh_command(remote, x11)
    try:
        return subprocess.call(command, env=variables)
    except OSError as error:
        return print_error(f"cannot run ssh to reach {remote.where.node}: {error.strerror}")


def ssh_command(remote: RemoteExec, x11: bool = False) -> tuple[list[str], dict[str, str]]:
    """Returns the words and the environment of the ssh that calls `arrive` on the node."""
    bare = replace(remote, attach=replace(remote.attach, variables={}))
    arrival = shlex.join([f"{remote.where.home}/{LAUNCHER}", "--arrive", _pack(bare)])
    command = (os.environ.get("TORSION_SSH_COMMAND", "").strip() or _SSH).split()
    command += ["-tt" if remote.attach.terminal else "-T", "-Y" if x11 else "-x"]
    command += [*(f"-o{option}" for option in _SSH_OPTIONS), "--", remote.where.node, arrival]
    variables = {
        name: text for name, text in os.environ.items() if not name.startswith(_NOT_FOR_SSH)
    }
    return command, variables | {_ENVIRONMENT_VARIABLE: _pack(remote.attach.variables)}


def arrive(packed: str, home: str) -> int:
    """Runs under sshd on the target node, as the other end of `execute`."""
    try:
        remote = msgspec.msgpack.decode(_unpack(packed), type=RemoteExec)
        carried = _unpack(os.environ.get(_ENVIRONMENT_VARIABLE) or _pack({}))
        variables = msgspec.msgpack.decode(carried, type=Environment)
    except (ValueError, zlib.error, msgspec.DecodeError):
        return print_error("--arrive is for Torsion's own use")
    if remote.as_agent:
        from torsion.commands.steps import agent  # MPI's launcher has no need of it.

        return agent.serve(replace(remote.where, home=home), 0, 1)
    attach = replace(remote.attach, variables=variables)
    return _attach(replace(remote, where=replace(remote.where, home=home), attach=attach), x11=True)


def beside(first: RunLocation, node: str) -> RunLocation:
    """Returns where the run's part on another node is, given where its first part is."""
    home = f"{os.path.dirname(first.home)}/{node}" if first.direct else first.home
    return first if node == first.node else replace(first, node=node, home=home)


def print_error(text: str, status: int = UNREACHED) -> int:
    sys.stderr.write(f"torsion: {one_line(text)}\n")
    return status


def report_end(node: str, slot: int, result: AttachResult, report: str) -> None:
    if result.trouble:
        print_error(f"{node}: {result.trouble}")
    if report == "all" or (report and result.status):
        sys.stderr.write(f"pbsdsh: task {slot} on {node} exit status {result.status}\n")


def _attach(remote: RemoteExec, x11: bool) -> int:
    where, attach = remote.where, remote.attach
    if attach.leads:
        names = _OF_THE_SESSION if x11 else _OF_THE_SESSION[:1]
        session = {name: os.environb[name] for name in names if name in os.environb}
        attach = replace(attach, variables=attach.variables | session)
    try:
        if attach.terminal:
            with Terminal() as terminal:
                connection = send_to_part(where, attach, [terminal.far_end] * 3)
                terminal.relay_until_readable(connection.fileno())
            return _wait_for_exit(remote, connection, 0)
        asked = {
            slot: send_to_part(where, replace(attach, slot=slot), [0, 1, 2])
            for slot in remote.slots
        }
    except OSError as error:
        return print_error(why_not_joined(where, error))
    statuses = [_wait_for_exit(remote, connection, slot) for slot, connection in asked.items()]
    return next(filter(None, statuses), 0)


def _wait_for_exit(remote: RemoteExec, connection: socket.socket, slot: int) -> int:
    events = select.poll()
    events.register(connection, select.POLLIN)
    if remote.attach.leads:
        events.register(1, 0)  # without a terminal, a closed stdout is the only sign of a hang-up
    with connection:
        try:
            answered = connection.fileno() in dict(events.poll())
            data = connection.recv(LARGEST_PACKET) if answered else b""
        except ConnectionError:
            data = b""
    result = (
        msgspec.msgpack.decode(data, type=AttachResult)
        if data
        else AttachResult(UNREACHED, "the job has ended")
    )
    report_end(remote.where.node, slot, result, remote.report)
    return result.status


def _pack(value: object) -> str:
    return base64.b64encode(zlib.compress(msgspec.msgpack.encode(value))).decode()


def _unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))
