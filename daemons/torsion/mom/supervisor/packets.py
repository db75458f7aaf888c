"""Sends packets and descriptors between the node's processes. Large data goes in a memfd."""

import os
import socket
from array import array
from collections.abc import Sequence

import msgspec

from torsion.model.record import Record
from torsion.mom.supervisor.records.run_record import write_all
from torsion.protocol.attach import LARGEST_PACKET

_MAX_DESCRIPTORS = 8
# These are plain numbers, since enums are slow to combine.
_SOCKET, _RIGHTS, _CLOEXEC = socket.SOL_SOCKET, socket.SCM_RIGHTS, int(socket.MSG_CMSG_CLOEXEC)
_ROOM = socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS)


def pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def send(channel: socket.socket, message: Record, descriptors: Sequence[int]) -> None:
    send_data(channel, msgspec.msgpack.encode(message), descriptors)


def send_data(channel: socket.socket, data: bytes, descriptors: Sequence[int]) -> None:
    if descriptors:
        channel.sendmsg([data], [(_SOCKET, _RIGHTS, array("i", descriptors))])
    else:
        channel.send(data)


def receive(channel: socket.socket, flags: int = 0) -> tuple[bytes, list[int]]:
    """Returns a packet and its descriptors. The packet is empty once the peer has closed."""
    data, ancillary, _, _ = channel.recvmsg(LARGEST_PACKET, _ROOM, int(flags) | _CLOEXEC)
    return data, [each for _, _, packed in ancillary for each in memoryview(packed).cast("i")]


def write_memfd(data: bytes) -> int:
    file = os.memfd_create("packet")
    try:
        write_all(file, data)
    except OSError:
        os.close(file)
        raise
    return file


def read_memfd(file: int) -> bytes:
    """Returns what `write_memfd` put in the file, and closes the file."""
    try:
        return os.pread(file, os.lseek(file, 0, os.SEEK_END), 0)
    finally:
        os.close(file)
