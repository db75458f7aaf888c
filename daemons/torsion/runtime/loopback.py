"""Asks the kernel who owns the other end of a TCP connection on loopback (see sock_diag(7))."""

import socket
import struct
from typing import NamedTuple

LOOPBACK = "127.0.0.1"
_NETLINK_SOCK_DIAG = 4
_BY_FAMILY = 20
_REQUEST_FLAG = 1
_EVERY_STATE = 0xFFFFFFFF
_NO_COOKIE = b"\xff" * 8
_HEADER = struct.Struct("=IHHII")
_ENDS = struct.Struct("!HH16s16s")
_FOUND = struct.Struct("=4x4s56xII")  # Its two ports, its uid and its inode.

Address = tuple[str, int]


class SocketOwner(NamedTuple):
    uid: int
    inode: int


def owner_of(client: Address, server: Address) -> SocketOwner | None:
    """Returns None unless some process holds the client's end of this connection."""
    ends = _ENDS.pack(client[1], server[1], *(socket.inet_aton(end[0]) for end in (client, server)))
    query = struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, _EVERY_STATE)
    query += ends + bytes(4) + _NO_COOKIE
    header = _HEADER.pack(_HEADER.size + len(query), _BY_FAMILY, _REQUEST_FLAG, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + query)
        reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(reply)[1] != _BY_FAMILY:
        return None
    ports, uid, inode = _FOUND.unpack_from(reply, _HEADER.size)
    # For want of a connection, the kernel reports a listener on the client's port. A socket that
    # has been closed has no inode, and its uid reads as root's.
    return SocketOwner(uid, inode) if inode and ports == ends[:4] else None


def peer_of(connection: socket.socket) -> SocketOwner | None:
    try:
        owner = owner_of(connection.getpeername(), connection.getsockname())
        connection.getpeername()  # After a reset, another user's socket may have had that port.
    except OSError:
        return None
    return owner
