"""Lets the relay itself run a step of one process, which saves starting another interpreter.

Like the relay, this imports only what is built in. trqauthd has encoded every message, and is not
needed once the process has been asked for.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import sys

_LARGEST_PACKET = 200_000
_held: list[_socket.socket] = []  # A step lasts as long as the connection that opened it.


def ask(data: bytes) -> bytes:
    """Sends a packet to a job's supervisor, and returns the answer. Raises OSError."""
    path, _, packet = data.partition(b"\0")
    _held.append(connection := _connect(path))
    connection.send(packet, _socket.MSG_NOSIGNAL)
    return connection.recv(_LARGEST_PACKET)


def run(data: bytes) -> list[bytes]:
    """Has the process started on our own streams, and passes signals on until it has ended.

    Exits if it succeeded. Otherwise returns the words of the program that reports its end.
    """
    path, attach, signal_packets, success, report = marshal.loads(data)
    streams = b"".join(stream.to_bytes(4, sys.byteorder) for stream in (0, 1, 2))
    unsent: list[int] = []
    try:
        connection = _connect(path)
        for number in signal_packets:
            _signal.signal(number, lambda number, _: unsent.append(number))
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)]
        connection.sendmsg([attach], rights, _socket.MSG_NOSIGNAL)

        def forward(number: int, _: object = None) -> None:
            connection.send(signal_packets[number], _socket.MSG_NOSIGNAL)

        for number in signal_packets:
            _signal.signal(number, forward)
        for number in unsent:
            forward(number)
        result = connection.recv(_LARGEST_PACKET)
    except OSError:
        result = b""
    if result == success:
        posix._exit(0)
    return [*report, result.hex().encode()]


def _connect(path: bytes) -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    handle = posix.open(path, posix.O_PATH)  # The path may be too long for a socket's address.
    try:
        connection.connect(f"/proc/self/fd/{handle}")
    finally:
        posix.close(handle)
    return connection
