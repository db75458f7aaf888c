"""Serves version 1 of MPICH's process management interface, whose requests are lines of text.

Each rank publishes its address under a key, waits at a barrier, and then reads the others' keys.
"""

import socket
from contextlib import suppress
from functools import partial
from itertools import groupby

from torsion.commands.steps.mpi.events import WorldEvents
from torsion.commands.steps.poller import CHUNK_BYTES, StepPoller
from torsion.model.job.spec import Environment
from torsion.protocol.step_agent import MpiWorld

_LONGEST_VALUE = 1024
# The replies by which MPICH learns that these are not offered.
_UNSUPPORTED = {
    b"publish_name": b"publish_result",
    b"unpublish_name": b"unpublish_result",
    b"lookup_name": b"lookup_result",
}


class PmiServer:
    NAME = "pmi"

    def __init__(self, poller: StepPoller, world: MpiWorld, node: str, events: WorldEvents) -> None:
        self._poller = poller
        self._world = world
        self._events = events
        self._local_ranks = world.ranks[node]
        self._size = sum(map(len, world.ranks.values()))
        self._connections: dict[int, socket.socket] = {}
        self._at_barrier: set[int] = set()
        self._published: list[bytes] = []  # since the last barrier
        self._values: dict[bytes, bytes] = {}
        if len(mapping := process_mapping(world)) < _LONGEST_VALUE:
            self._values[b"PMI_process_mapping"] = mapping

    def variables(self, rank: int) -> Environment:
        return {
            b"PMI_RANK": b"%d" % rank,
            b"PMI_SIZE": b"%d" % self._size,
            b"MPI_LOCALNRANKS": b"%d" % len(self._local_ranks),
            b"MPI_LOCALRANKID": b"%d" % self._local_ranks.index(rank),
        }

    def connect(self, rank: int) -> socket.socket:
        self._connections[rank], theirs = socket.socketpair()
        on_readable = partial(self._on_readable, rank, bytearray())
        self._poller.watch(self._connections[rank].fileno(), on_readable)
        return theirs

    def pass_fence(self, data: bytes) -> None:
        self._values |= (line.partition(b" ")[::2] for line in data.split(b"\n") if line)
        for rank in self._at_barrier:
            self._reply(rank, b"barrier_out")
        self._at_barrier.clear()

    def close(self) -> None:
        for rank in list(self._connections):
            self._disconnect(rank)

    def _on_readable(self, rank: int, buffer: bytearray) -> None:
        data = b""
        with suppress(ConnectionError):
            data = self._connections[rank].recv(CHUNK_BYTES)
        *lines, buffer[:] = bytes(buffer + data).split(b"\n")
        for line in lines:
            if reply := self._answer(rank, line):
                self._reply(rank, reply)
        if not data or len(buffer) > CHUNK_BYTES:
            self._disconnect(rank)

    def _answer(self, rank: int, line: bytes) -> bytes:
        head, _, value = line.partition(b" value=")  # A value may hold blanks.
        fields = dict(word.partition(b"=")[::2] for word in head.split())
        key = fields.get(b"key", b"")
        match command := fields.get(b"cmd"):
            case b"init":
                self._events.on_joined()
                self._events.left.discard(rank)
                refused = fields.get(b"pmi_version") != b"1"
                return b"response_to_init pmi_version=1 pmi_subversion=1 rc=%d" % -refused
            case b"get_maxes":
                return b"maxes kvsname_max=256 keylen_max=64 vallen_max=%d" % _LONGEST_VALUE
            case b"get_appnum":
                return b"appnum appnum=0"
            case b"get_universe_size":
                return b"universe_size size=%d" % self._size
            case b"get_my_kvsname":
                return b"my_kvsname kvsname=" + self._world.name.encode()
            case b"put":
                self._values[key] = value
                self._published.append(b"%b %b\n" % (key, value))
                return b"put_result rc=0 msg=success"
            case b"get" if key in self._values:
                return b"get_result rc=0 msg=success value=" + self._values[key]
            case b"get":
                return b"get_result rc=-1 msg=key_not_found value=unknown"
            case b"barrier_in":
                self._on_barrier(rank)
            case b"finalize":
                self._events.left.add(rank)
                return b"finalize_ack"
            case b"abort":
                code = fields.get(b"exitcode", b"")[:11]
                self._events.on_abort(int(code) if code.removeprefix(b"-").isdigit() else 1)
            case None:  # A request to spawn has many lines, and this is its last.
                return b"spawn_result rc=-1" if line.strip() == b"endcmd" else b""
            case _:
                return _UNSUPPORTED.get(command, b"unknown") + b" rc=-1 msg=not_supported"
        return b""

    def _on_barrier(self, rank: int) -> None:
        self._at_barrier.add(rank)
        if len(self._at_barrier) == len(self._local_ranks):
            self._events.on_fence(self.NAME, b"".join(self._published))
            self._published.clear()

    def _reply(self, rank: int, text: bytes) -> None:
        with suppress(KeyError, OSError):  # The rank has ended.
            self._connections[rank].send(b"cmd=%b\n" % text, socket.MSG_DONTWAIT)

    def _disconnect(self, rank: int) -> None:
        with self._connections.pop(rank) as connection:
            self._poller.unwatch(connection.fileno())


def process_mapping(world: MpiWorld) -> bytes:
    """Says which ranks share a node, in blocks of (first node, nodes, ranks on each)."""
    located = ((rank, node) for node, ranks in enumerate(world.ranks.values()) for rank in ranks)
    blocks: list[list[int]] = []
    for node, group in groupby(node for _, node in sorted(located)):
        ranks = len(list(group))
        if blocks and (blocks[-1][0] + blocks[-1][1], blocks[-1][2]) == (node, ranks):
            blocks[-1][1] += 1
        else:
            blocks.append([node, 1, ranks])
    return b"(vector,%b)" % b",".join(b"(%d,%d,%d)" % tuple(block) for block in blocks)
