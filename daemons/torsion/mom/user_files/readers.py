"""Has a reader process forked for each question about a user's files. pbs_mom itself opens none."""

import asyncio
import os
import socket
from collections import defaultdict
from collections.abc import Callable

import msgspec

from torsion.model.errors import Code
from torsion.mom.fork_client import ForkClient
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.supervisor import packets
from torsion.mom.user_files.reader import READ_SECONDS, ReaderFailure, ReaderRequest
from torsion.protocol.client.file_queries import MAX_READ_BYTES, FileAnswer
from torsion.protocol.client.replies import Refusal
from torsion.protocol.mom import FileQuery, MomReply
from torsion.protocol.supervisor import READ

_AT_ONCE_PER_USER = 2  # So a mount that hangs delays only those who ask about it.
_ANSWER = msgspec.msgpack.Decoder(FileAnswer | ReaderFailure)


class FileReaders:
    def __init__(self, fork_client: ForkClient, post: Callable[[MomReply], object]) -> None:
        self._fork_client = fork_client
        self._post = post
        self._tickets: set[str] = set()
        self._slots: defaultdict[int, asyncio.Semaphore]
        self._slots = defaultdict(lambda: asyncio.Semaphore(_AT_ONCE_PER_USER))

    async def answer(self, node: NodeConfig, query: FileQuery) -> None:
        if query.ticket in self._tickets:  # A question is repeated until it is answered.
            return
        self._tickets.add(query.ticket)
        slot = self._slots[query.reader.uid]
        try:
            await asyncio.wait_for(slot.acquire(), READ_SECONDS)
            try:
                spec = launch_spec_of(node, query.start) if query.start else None
                request = ReaderRequest(node.host, query.reader, query.question, spec)
                result = await self._ask_reader(request)
            finally:
                slot.release()
        except TimeoutError:
            result = _no_answer(node.host)
        except (OSError, msgspec.DecodeError) as error:
            result = Refusal(Code.UNAVAILABLE, f"{node.host} could not run a reader: {error}")
        finally:
            self._tickets.discard(query.ticket)
        self._post(MomReply(query.ticket, result))

    async def _ask_reader(self, request: ReaderRequest) -> FileAnswer | Refusal:
        """Returns when the reader has exited, so one that hangs keeps its user's slot."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                file = packets.write_memfd(msgspec.msgpack.encode(request))
                try:
                    self._fork_client.send(READ, [theirs.fileno(), file])
                finally:
                    os.close(file)
            ours.setblocking(False)
            output = b""
            while more := await asyncio.get_running_loop().sock_recv(ours, MAX_READ_BYTES):
                output += more
        if not output:
            return _no_answer(request.node)
        answer: FileAnswer | ReaderFailure = _ANSWER.decode(output)
        return Refusal(answer.code, answer.detail) if isinstance(answer, ReaderFailure) else answer


def _no_answer(node: str) -> Refusal:
    return Refusal(Code.UNAVAILABLE, f"the file does not answer on {node}; try again")
