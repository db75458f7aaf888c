"""Reaches the supervisor of a running job's part on this machine."""

import socket
from collections.abc import Sequence

import msgspec

from torsion.protocol.attach import LARGEST_PACKET, RUNS_DIRECTORY, SOCKET_SUFFIX, Attach
from torsion.protocol.client.node_queries import RunLocation
from torsion.protocol.steps import OpenStep, SignalStep
from torsion.runtime.sockets import short_address

UNREACHED = 255  # as ssh exits when it never got as far as the command


def socket_path(home: str, run: str) -> str:
    return f"{home}/{RUNS_DIRECTORY}/{run}{SOCKET_SUFFIX}"


def connect(home: str, run: str) -> socket.socket:
    """Raises OSError unless the run has a live part on the node that the caller may join."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        with short_address(socket_path(home, run)) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def send_to_part(
    where: RunLocation, request: Attach | OpenStep | SignalStep, files: Sequence[int] = ()
) -> socket.socket:
    """Returns the connection on which any answer comes. Raises OSError."""
    packet = msgspec.msgpack.encode(request)
    if len(packet) > LARGEST_PACKET:
        raise OSError(0, f"the command and its variables take more than {LARGEST_PACKET} bytes")
    connection = connect(where.home, where.run)
    try:
        socket.send_fds(connection, [packet], files)
    except OSError:
        connection.close()
        raise
    return connection


def receive(connection: socket.socket) -> bytes:
    """Returns no bytes once the supervisor has closed the connection."""
    try:
        return connection.recv(LARGEST_PACKET)
    except ConnectionError:
        return b""


def why_not_joined(where: RunLocation, error: OSError) -> str:
    if isinstance(error, FileNotFoundError | ConnectionError):
        return f"the job is not running on {where.node}"
    if isinstance(error, PermissionError):
        return "only the job's owner may join it"
    return f"cannot join the job on {where.node}: {error.strerror}"
