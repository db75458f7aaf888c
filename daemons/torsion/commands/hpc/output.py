"""job output, which hands over to this module as a program."""

import os.path
import sys
from collections import Counter
from collections.abc import Iterator

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.framework.session import Session
from torsion.commands.hpc.arguments import shown, task_ids
from torsion.commands.hpc.standalone import print_error, run_program, subtasks
from torsion.commands.programs import Program
from torsion.formats.hpc.layouts import printable_output
from torsion.formats.reasons import words
from torsion.model.errors import Failure, listed
from torsion.model.job.ids import JobRef, TaskRef
from torsion.model.job.task_definition import KEPT_OUTPUT_BYTES
from torsion.protocol.client.task_requests import ListSubtasks, ListTasks, ViewJob
from torsion.protocol.client.task_views import (
    JobKind,
    JobWithTasks,
    MemberCounts,
    Phase,
    SubtaskView,
    TaskList,
)

_NAME = "job output"
_MOST_NAMED = 5
_PIECE_BYTES = 1 << 20


async def output(call: Call, arguments: Arguments) -> int:
    (ref,) = task_ids(arguments.operands, "job, task or subtask, such as 33 or 33.1", one=True)
    if ref.job.member is not None:
        raise UsageError(f"name a part of the job as JOB.TASK.SUB, not {shown(ref)}")
    detail = await call.ask(ViewJob(ref.job), JobWithTasks)
    if not detail.controllable:
        raise Failure(f"job {ref.job.number} is {detail.job.owner}'s, and so is its output")
    from_qsub = detail.job.kind in (JobKind.SCRIPT, JobKind.ARRAY)
    flags = ["label"] * bool(arguments.switch("--label")) + ["qsub"] * from_qsub
    await call.exec_program(Program.JOB_OUTPUT, [shown(ref), detail.job.owner, *flags])


class _OutputPrinter:
    def __init__(self, owner: str, flags: list[str]) -> None:
        self._home = os.path.expanduser(f"~{owner}")
        self._label, self._from_qsub = "label" in flags, "qsub" in flags
        self._last_path = ""
        self._counts: Counter[str] = Counter()  # how many subtasks have each problem
        self._examples: dict[str, list[str]] = {}

    def print_all(self, session: Session, ref: TaskRef) -> int:
        # Leaving out what has not run spares a large sweep a page for every few hundred of them.
        phases = () if ref.sub else tuple(phase for phase in Phase if phase.ended)
        query = ListSubtasks(ref.job, ref.task, ref.sub, phases, output=True, ran=True)
        ended = canceled = 0
        for run in subtasks(session, query):
            ended, canceled = ended + run.phase.ended, canceled + (run.phase is Phase.CANCELED)
            self._print(run)
        for problem, count in self._counts.items():
            more = f" and {count - _MOST_NAMED:,} more" if count > _MOST_NAMED else ""
            print_error(_NAME, f"{listed(self._examples[problem])}{more}: {problem}")
        total, never_run, job = 1, 0, ref.job.number
        if not ref.sub:
            counts = _counts(session, ref.job, ref.task)
            total, never_run = counts.total, max(0, counts.canceled - canceled)
        if never_run:
            print_error(_NAME, f"{never_run:,} never ran; job requeue {job} runs what was canceled")
        if (missing := total - ended - never_run) > 0:
            print_error(_NAME, f"{missing:,} had not ended; job wait {job} waits for them")
        return int(bool(self._counts) or ended < total)

    def _print(self, run: SubtaskView) -> None:
        if run.phase.ended and run.phase is not Phase.FINISHED:
            self._note(run, self._failure(run))
        fresh, terminal = True, sys.stdout.isatty()
        for piece in self._pieces(run):
            prefix = f"{run.id}: ".encode() if self._label and fresh else b""
            sys.stdout.buffer.write(
                prefix + (printable_output(piece).encode() if terminal else piece)
            )
            fresh = piece.endswith(b"\n")
        # A file may be a part of something binary, but two results must not run into one line.
        if not fresh and (self._label or not run.stdout):
            sys.stdout.buffer.write(b"\n")

    def _failure(self, run: SubtaskView) -> str:
        """Causes may all differ, as when each names a file, so only the first few are quoted."""
        prefix = "Failed: " if run.phase is Phase.FAILED else ""  # a cancel's cause says so itself
        problem = prefix + words(run.reason).cause if run.reason else ""
        is_quoted = problem in self._counts or len(self._counts) < _MOST_NAMED
        return problem if problem and is_quoted else f"{run.phase}; task view says why"

    def _pieces(self, run: SubtaskView) -> Iterator[bytes]:
        """Yields a subtask's output in lines, or in parts of a long line."""
        if not run.stdout:
            if run.printed > len(run.output):
                kept = "only the end of the output was kept" if run.output else "no output was kept"
                self._note(run, f"{kept}; to keep it all, name a file with /stdout")
            elif run.folded and len(run.output) in (0, KEPT_OUTPUT_BYTES):
                self._note(run, "some output may not have been kept; name a file with /stdout")
            yield from run.output.splitlines(keepends=True)
            return
        name = run.stdout.partition(":")[2] if self._from_qsub else run.stdout
        path = os.path.join(self._home, run.workdir, name)
        if not (run.phase.ended and (run.started_at or run.folded)) or path == self._last_path:
            return
        self._last_path = path
        try:
            with open(path, "rb") as file:
                yield from iter(lambda: file.readline(_PIECE_BYTES), b"")
        except OSError as error:
            directory = os.path.dirname(path)
            self._note(run, f"cannot read the output in {directory} from here ({error.strerror})")

    def _note(self, run: SubtaskView, problem: str) -> None:
        self._counts[problem] += 1
        if self._counts[problem] <= _MOST_NAMED:
            self._examples.setdefault(problem, []).append(run.id)


def _counts(session: Session, job: JobRef, task: int) -> MemberCounts:
    if task:
        return session.ask(ListTasks(job, task), TaskList).tasks[0].counts
    return session.ask(ViewJob(job), JobWithTasks).job.counts


OUTPUT = Command(
    name=_NAME,
    summary="print what a job's tasks printed, in order",
    operands="JOB[.TASK[.SUB]]",
    description="""\
Prints the output of each subtask that has ended, in the order of their ids: what was kept with it,
or its /stdout file. It also reads the output files of a job or an array from qsub.

The exit status is 0 only if the results are whole. Otherwise stderr names the subtasks that failed,
have not ended, or printed more than was kept.""",
    options=(Option("--label", "begin each line with its subtask's id"),),
    examples=(("job output 33.1 > prices.txt", "Gather a sweep's results in one file."),),
    run=output,
)

if __name__ == "__main__":
    asked, printer = TaskRef.parse(sys.argv[1]), _OutputPrinter(sys.argv[2], sys.argv[3:])
    sys.exit(run_program(_NAME, lambda session: printer.print_all(session, asked)))
