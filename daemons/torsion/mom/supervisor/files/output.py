"""Manages a job's output and staged files for the supervisor.

The supervisor never opens a user's file itself, since it is root and a mount may hang. A child
process does so, as the job's owner.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from torsion.model.job.run import Obit
from torsion.model.job.spec import Environment
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.supervisor.files import staging, streams
from torsion.mom.supervisor.files.streams import StreamTexts
from torsion.mom.supervisor.files.tail import OutputTail
from torsion.mom.supervisor.files.workspace import create_user_file
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes.children import (
    ChildProcess,
    ChildResult,
    LaunchError,
    SendResult,
    switch_user,
    system_error,
)
from torsion.mom.supervisor.records.run_record import Account
from torsion.protocol.client.node_queries import Peek, Peeked
from torsion.protocol.supervisor import LaunchSpec, PeekReply

FILE_SECONDS = 30.0  # After this long, a file system counts as hung.
_COPY_SECONDS = 12 * 3600.0
_MAX_HELPERS = 8
_SPOOL_SHARE = 0.1  # One undelivered file may take this fraction of the spool's free space.


class JobOutput:
    def __init__(
        self, loop: EventLoop, spec: LaunchSpec, account: Account, variables: Environment
    ) -> None:
        self.streams = streams.route(spec, variables)
        self.spooled = [os.fsdecode(stream.path) for stream in self.streams if stream.target]
        self.opened = False
        kept = any(not stream.path for stream in self.streams)
        self._tail = OutputTail(loop, spec.kept_bytes, account.uid) if kept else None
        self._loop = loop
        self._spec = spec
        self._account = account
        self._variables = variables
        self._staged: tuple[bytes, ...] = ()
        self._stage_out_incomplete = False  # If so, the results must not be deleted.
        self._handles: Sequence[int] = ()
        self._diversion: Reason | None = None

    @property
    def leaves_the_node(self) -> bool:
        return self.opened and bool(self.spooled or self._spec.stage_out)

    @property
    def tail_pipe(self) -> int:
        """The pipe for the streams that are stored with the task, or -1 if none is."""
        return self._tail.write_end if self._tail else -1

    def open_in_child(self, texts: StreamTexts) -> tuple[list[int], ChildResult]:
        return streams.open_all(self._spec, self.streams, texts, self.tail_pipe)

    def close(self, obit: Obit) -> Obit:
        """Returns the obit, with the task's output and a note of any file that was renamed."""
        for handle in self._handles:
            os.close(handle)
        if self._diversion and not obit.undelivered:
            obit = replace(obit, undelivered=self._diversion)
        tail, self._tail = self._tail, None
        if tail is None:
            return obit
        tail.drain()
        tail.close()
        return replace(obit, printed=tail.printed, output=tail.data)

    def spool_instead(self, result: ChildResult) -> bool:
        """If a stream's directory was missing, moves the stream to the spool and returns True."""
        if (index := result.stream_without_directory) is None:
            return False
        path = streams.spool_paths(self._spec)[index]
        self._create_in_spool(path)
        self.spooled.append(path)
        self.streams[index] = streams.Stream(os.fsencode(path), self.streams[index].path)
        return True

    def create_spooled(self) -> None:
        for path in self.spooled:
            self._create_in_spool(path)

    def _create_in_spool(self, path: str) -> None:
        try:
            create_user_file(path, b"", self._account, 0o600)
        except OSError as error:
            raise LaunchError(ReasonKind.CANNOT_WRITE, path=path, error=error) from None

    def note_opened(self, result: ChildResult) -> None:
        self._handles, self._diversion = result.handles, result.note
        if result.paths:
            found = zip(self.streams, result.paths, result.numbers, strict=True)
            self.streams = [
                streams.Stream(path, stream.target, inode) for stream, path, inode in found
            ]
            self.opened = True

    def open(self, texts: StreamTexts) -> None:
        """Creates the output files of a job that ends before its own process could."""
        while self.streams:
            result = self._run_as_owner(
                lambda send_result: send_result(self.open_in_child(texts)[1])
            )
            if not self.spool_instead(result):
                return self.note_opened(result)
        return None

    def restore_deleted(self, interrupted: Callable[[], bool]) -> None:
        """Restores output files that the job deleted, as scripts written for Torque may do."""
        for index, (stream, handle) in enumerate(zip(self.streams, self._handles, strict=False)):
            if stream.path and not stream.target and streams.is_deleted(handle):
                work = partial(staging.restore, self._spec, index, handle, stream.path)
                result = self._run_as_owner(work, _COPY_SECONDS, interrupted)
                if result.numbers:
                    self.streams[index] = stream._replace(inode=result.numbers[0])

    def append(self, texts: StreamTexts, wait: bool = True) -> None:
        if self._tail:
            self._tail.drain()
            for stream, text in zip((self.streams[0], self.streams[-1]), texts, strict=True):
                self._tail.add(b"" if stream.path else text)
        if self.opened and any(texts) and any(stream.path for stream in self.streams):
            if wait:
                self._run_as_owner(lambda _: streams.append(self.streams, texts))
            elif len(self._loop.helpers) < _MAX_HELPERS:
                self._start_as_owner(lambda _: streams.append(self.streams, texts))

    def peek(self, ticket: str, peek: Peek, answer: Callable[[PeekReply], None]) -> None:
        def on_end(child: ChildProcess) -> None:
            result = child.result
            if result.numbers:
                destination = staging.split_host(stream.target)[1] or stream.path
                answer(PeekReply(ticket, Peeked(result.data, result.numbers[0], destination)))
            else:
                answer(PeekReply(ticket, failure=result.failure or because(ReasonKind.OUTPUT_HUNG)))

        if self._spec.interactive:
            answer(PeekReply(ticket, failure=because(ReasonKind.OUTPUT_ON_TERMINAL)))
        elif not self.opened:
            answer(PeekReply(ticket, Peeked(b"", peek.offset)))
        elif self._tail and not self.streams[0 if peek.stream == "o" else -1].path:
            answer(PeekReply(ticket, self._tail.peek(peek.offset)))
        elif len(self._loop.helpers) >= _MAX_HELPERS:
            answer(PeekReply(ticket, failure=because(ReasonKind.OUTPUT_HUNG)))
        else:
            stream = self.streams[0 if peek.stream == "o" else -1]
            self._start_as_owner(
                lambda send_result: send_result(streams.peek(stream, peek.offset)), on_end
            )

    def stage_in(self, interrupted: Callable[[], bool]) -> Reason | None:
        if not self._spec.stage_in:
            return None
        work = partial(staging.stage_in, self._spec, self._variables)
        result = self._run_as_owner(work, _COPY_SECONDS, interrupted)
        self._staged = result.paths
        return None if interrupted() else result.failure

    def deliver(self, interrupted: Callable[[], bool]) -> Reason | None:
        """Stages out and copies spooled output back. Returns the reason if some of that failed.

        Output that could not be delivered is left in the spool.
        """
        spec, variables, failure = self._spec, self._variables, None
        if spec.stage_out:
            work = partial(staging.stage_out, spec, variables)
            result = self._run_as_owner(work, _COPY_SECONDS, interrupted)
            failure = result.failure
            self._stage_out_incomplete = failure is not None and not result.only_sources_missing
        for index, stream in enumerate(self.streams):
            if stream.target and not interrupted():
                failure = self._deliver(index, interrupted) or failure
        return failure

    def must_keep(self, path: bytes) -> bool:
        return self._stage_out_incomplete and staging.holds_results(
            self._spec, self._variables, path
        )

    def remove_staged(self) -> None:
        if paths := [path for path in self._staged if not self.must_keep(path)]:
            self._run_as_owner(lambda _: staging.remove(paths))

    def _deliver(self, index: int, interrupted: Callable[[], bool]) -> Reason | None:
        stream, variables = self.streams[index], self._variables
        work = partial(staging.deliver, self._spec, variables, index, stream)
        result = self._run_as_owner(work, _COPY_SECONDS, interrupted)
        failure, self._diversion = result.failure, self._diversion or result.note
        with suppress(OSError):
            space = os.statvfs(stream.path)
            if not failure:
                os.unlink(stream.path)
            elif os.lstat(stream.path).st_size > space.f_bavail * space.f_frsize * _SPOOL_SHARE:
                move = partial(staging.move_home, stream.path, variables)
                for kept in self._run_as_owner(move, _COPY_SECONDS, interrupted).paths:
                    os.unlink(stream.path)
                    return LaunchError(ReasonKind.OUTPUT_MOVED, **failure.figures, kept=kept).reason
        return failure

    def _start_as_owner(
        self,
        work: Callable[[SendResult], object],
        on_end: Callable[[ChildProcess], None] = lambda _: None,
    ) -> None:
        child = ChildProcess(self._loop, partial(self._as_owner, work), on_end=on_end)
        self._loop.after(FILE_SECONDS, child.signal)

    def _run_as_owner(
        self,
        work: Callable[[SendResult], object],
        seconds: float = FILE_SECONDS,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> ChildResult:
        try:
            child = ChildProcess(self._loop, partial(self._as_owner, work))
        except OSError as error:
            return ChildResult(system_error(error))
        self._loop.run_until(lambda: child.ended or interrupted(), seconds)
        child.signal()
        if child.code == 0 or child.result.failure:
            return child.result
        return ChildResult(because(ReasonKind.COPY_INTERRUPTED))

    def _as_owner(self, work: Callable[[SendResult], object], send_result: SendResult) -> None:
        switch_user(self._account)
        work(send_result)
