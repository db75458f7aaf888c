"""Starts a reader process for each question about a user's files. pbs_mom itself opens none."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import msgspec

from torsion.model.errors import Code
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.spool import lean_python
from torsion.mom.user_files.reader import ReaderFailure, ReaderRequest
from torsion.protocol.client.file_queries import FileAnswer
from torsion.protocol.client.replies import Refusal
from torsion.protocol.mom import FileQuery, MomReply

_READ_SECONDS = 8.0  # The web daemon gives up after 10.
_AT_ONCE_PER_USER = 2  # So a mount that hangs delays only those who ask about it.
_ANSWER = msgspec.msgpack.Decoder(FileAnswer | ReaderFailure)


class FileReaders:
    def __init__(self, post: Callable[[MomReply], object]) -> None:
        self._post = post
        self._tickets: set[str] = set()
        self._slots: defaultdict[int, asyncio.Semaphore]
        self._slots = defaultdict(lambda: asyncio.Semaphore(_AT_ONCE_PER_USER))

    async def answer(self, node: NodeConfig, query: FileQuery) -> None:
        if query.ticket in self._tickets:  # A question is repeated until it is answered.
            return
        self._tickets.add(query.ticket)
        try:
            async with asyncio.timeout(_READ_SECONDS), self._slots[query.reader.uid]:
                result = await _run_reader(node, query)
        except TimeoutError:
            result = Refusal(Code.UNAVAILABLE, f"the file does not answer on {node.host}")
        except (OSError, msgspec.DecodeError) as error:
            result = Refusal(Code.UNAVAILABLE, f"{node.host} could not run a reader: {error}")
        finally:
            self._tickets.discard(query.ticket)
        self._post(MomReply(query.ticket, result))


async def _run_reader(node: NodeConfig, query: FileQuery) -> FileAnswer | Refusal:
    spec = launch_spec_of(node, query.start) if query.start else None
    request = ReaderRequest(node.host, query.reader, query.question, spec)
    process = await asyncio.create_subprocess_exec(
        *lean_python("torsion.mom.user_files.reader"),
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        cwd="/",
        env={"PATH": os.defpath},
        start_new_session=True,
    )
    try:
        output, _ = await process.communicate(msgspec.msgpack.encode(request))
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()  # One that cannot be killed keeps its user's slot.
    answer: FileAnswer | ReaderFailure = _ANSWER.decode(output)
    return Refusal(answer.code, answer.detail) if isinstance(answer, ReaderFailure) else answer
