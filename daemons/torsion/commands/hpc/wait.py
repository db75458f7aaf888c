"""job wait, which hands over to this module as a program."""

import os
import sys
from contextlib import suppress

from torsion.commands.framework.call import Call, NoAnswer
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.session import Session
from torsion.commands.held_jobs import fault_notice
from torsion.commands.hpc.arguments import job_ids, read
from torsion.commands.hpc.options import positive
from torsion.commands.hpc.standalone import INTERRUPTED, print_error, run_program
from torsion.commands.programs import Program
from torsion.commands.torque.node.polling import poll
from torsion.formats.hpc.layouts import counts_in_words
from torsion.formats.hpc.progress import progress_line
from torsion.formats.reasons import sentence
from torsion.model.errors import Failure
from torsion.model.job.ids import JobRef
from torsion.protocol.client.replies import JobListing
from torsion.protocol.client.requests import ListJobs
from torsion.protocol.client.task_requests import ViewJob
from torsion.protocol.client.task_views import JobView, JobWithTasks, Phase

_NAME = "job wait"
_TIMED_OUT = 124  # as timeout(1) has it
_LONGEST_PAUSE_SECONDS = 1.0


async def wait(call: Call, arguments: Arguments) -> int:
    jobs = job_ids(arguments.operands)
    timeout = read(arguments, "--timeout", positive) or 0
    for job in jobs:
        if (await call.ask(ViewJob(job), JobWithTasks)).job.phase is Phase.CONFIGURING:
            number = job.number
            raise Failure(f"job {number} is Configuring; start it with job submit /id:{number}")
    await call.exec_program(Program.JOB_WAIT, [str(timeout), *(str(job.number) for job in jobs)])


def _draw(detail: JobWithTasks | None) -> None:
    """Draws the progress line over the last one. None clears it."""
    if sys.stderr.isatty():
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        line = progress_line(detail.job, detail.now, columns - 1) if detail else ""
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)


def _report(job: JobView) -> None:
    print(f"Job {job.number} {job.phase}: {counts_in_words(job.counts)}.", flush=True)
    if job.phase is not Phase.FINISHED and job.reason:
        print_error(_NAME, sentence(job.reason))
    if job.counts.failed > 1:
        print_error(_NAME, f"for the causes, see job listtasks {job.number} /expand /state:failed")


def _fault_notice(session: Session, job: JobView) -> str:
    if job.counts.running and not job.holds:
        return ""
    rows = session.ask(ListJobs((JobRef(job.number),)), JobListing).rows
    return fault_notice(rows[0]) if rows else ""


def _wait_for(session: Session, timeout: int, numbers: list[int]) -> int:
    status, waiting, said = 0, numbers[::-1], ""
    try:
        for waited in poll(_LONGEST_PAUSE_SECONDS):
            with suppress(NoAnswer):  # the job outlives any outage, so the wait does too
                while (
                    detail := session.ask(ViewJob(JobRef(waiting[-1])), JobWithTasks)
                ).job.phase.ended:
                    _draw(None)
                    _report(detail.job)
                    status = status or int(detail.job.phase is not Phase.FINISHED)
                    waiting.pop()
                    if not waiting:
                        return status
                if (notice := _fault_notice(session, detail.job)) and notice != said:
                    _draw(None)
                    print_error(_NAME, notice)
                said = notice
                _draw(detail)
            if timeout and waited >= timeout:
                break
        status, why = _TIMED_OUT, f"{timeout} s have passed"
    except KeyboardInterrupt:
        status, why = INTERRUPTED, "no longer waiting"
    _draw(None)
    print_error(_NAME, f"{why}, but job {waiting[-1]} goes on; job cancel {waiting[-1]} stops it")
    return status


WAIT = Command(
    name=_NAME,
    summary="wait until jobs have ended, with a progress bar",
    operands="JOB...",
    description="""\
Waits for each job in turn, and prints how it ended. On a terminal it shows a progress bar, or why
the job has not started. If the job is held for a fault, it says so on stderr and goes on waiting.
Ctrl-C ends the wait and leaves the job alone.

The exit status is 0 if all Finished, 1 if one Failed or was Canceled, and 124 after /timeout.""",
    options=(Option("--timeout", "give up waiting after this long", "SECONDS"),),
    examples=(("job wait 33 && job output 33", "Print the results once all are in."),),
    run=wait,
)

if __name__ == "__main__":
    seconds, *ids = map(int, sys.argv[1:])
    sys.exit(run_program(_NAME, lambda session: _wait_for(session, seconds, ids)))
