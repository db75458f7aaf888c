"""qpeek: prints a running job's output, on any submit host."""

import os
import shutil
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from torsion.commands.framework.call import Call, NoAnswer
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.framework.session import Session
from torsion.commands.programs import Program
from torsion.commands.relay import cannot_connect
from torsion.commands.torque.node.polling import ask_if_running, job_row, poll
from torsion.model.errors import Code, Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.model.job.naming import stream_path_of
from torsion.model.text import one_line
from torsion.protocol.client.node_queries import PEEK_BYTES, Peek, Peeked
from torsion.protocol.client.replies import JobRow

_TAIL_LINES = 10
_TAIL_BYTES = 16384


async def qpeek(call: Call, arguments: Arguments) -> NoReturn:
    if len(arguments.operands) != 1:
        raise UsageError("name one running job, as in qpeek 41")
    try:
        JobRef.parse(arguments.operands[0])
    except ValueError as error:
        raise Failure(str(error)) from None
    flags = [flag for flag, _ in arguments.options]
    await call.exec_program(Program.QPEEK, [arguments.operands[0], *flags])


class _Reader:
    def __init__(self, session: Session, job: JobRef, stream: str, tail: bool) -> None:
        self._session = session
        self._job = job
        self._stream = stream
        self._offset = -_TAIL_BYTES if tail else 0
        self._destination = b""

    def show_new_output(self) -> bool:
        """Prints what the job has written since the last call. Returns whether it is running."""
        while True:
            question = Peek(self._stream, self._offset)
            if not (peeked := ask_if_running(self._session, self._job, question, Peeked)):
                return False
            lines = peeked.data.splitlines(keepends=True)
            sys.stdout.buffer.writelines(lines[-_TAIL_LINES:] if self._offset < 0 else lines)
            sys.stdout.buffer.flush()
            self._offset, self._destination = peeked.offset, peeked.destination
            if len(peeked.data) < PEEK_BYTES:
                return True

    def show_rest(self, row: JobRow) -> None:
        """Prints the rest from the delivered file, since the node no longer has the job."""
        joined = {"oe": "o", "eo": "e"}.get(row.job.spec.join, self._stream)
        where = stream_path_of(row.job, joined, row.member)
        path = self._destination or where.partition(":")[2].encode()
        with suppress(OSError), open(os.path.join(os.path.expanduser(b"~"), path), "rb") as file:
            if self._offset < 0:
                file.seek(max(0, file.seek(0, os.SEEK_END) + self._offset))
                sys.stdout.buffer.writelines(file.readlines()[-_TAIL_LINES:])
            else:
                file.seek(self._offset)
                shutil.copyfileobj(file, sys.stdout.buffer)
            return
        raise Failure(f"job {row.id} has ended; its output was bound for {where}")


def _print_note(text: str) -> None:
    print(f"qpeek: {one_line(text)}", file=sys.stderr)


def _peek(session: Session, job: JobRef, flags: list[str]) -> None:
    follow, stream = "-f" in flags, "e" if "-e" in flags else "o"
    reader, attempt, last_note = _Reader(session, job, stream, "-t" in flags), 0, ""
    for _ in poll(0.5):
        row = job_row(session, job)
        if row.run and row.run.began and row.run.id.attempt != attempt:
            if attempt:
                _print_note(f"job {row.id} was run again; its new output follows")
                reader = _Reader(session, job, stream, tail=False)
            attempt = row.run.id.attempt
        try:
            if reader.show_new_output():
                if not follow:
                    return
            elif row.state is JobState.COMPLETE:
                if not row.run:
                    raise Failure(f"job {row.id} ended without running")
                reader.show_rest(row)
                return
            elif not follow and row.state not in (JobState.RUNNING, JobState.EXITING):
                raise Failure(f"job {row.id} has not started; qpeek -f waits for it")
        except Refused as refusal:  # the job outlives its node's daemon, and so do we
            if not follow or refusal.code is not Code.UNAVAILABLE or row.job.spec.interactive:
                raise
            if str(refusal) != last_note:
                _print_note(last_note := str(refusal))


def main(job_id: str, *flags: str) -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    try:
        with Session() as session:
            _peek(session, JobRef.parse(job_id), list(flags))
    except (Failure, Refused) as error:
        _print_note(cannot_connect(error) if isinstance(error, NoAnswer) else str(error))
        return error.code.exit_status if isinstance(error, Refused) else error.status
    return 0


COMMANDS = (
    Command(
        name="qpeek",
        summary="show a running job's output",
        operands="JOB",
        description="Prints what a job has written so far, whether or not its node shares storage.",
        options=(
            Option("-c", "all of it (the default)"),
            Option("-e", "stderr"),
            Option("-f", "wait for the job to start, and follow it until it ends"),
            Option("-o", "stdout (the default)"),
            Option("-t", f"start with the last {_TAIL_LINES} lines"),
        ),
        examples=(
            ("qpeek -f 41", "Watch a job's output as it is written."),
            ("qpeek -e -t 42[3]", "See the latest errors of one task of an array."),
        ),
        run=qpeek,
    ),
)

if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
