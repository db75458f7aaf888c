"""The program that `qsub -I` hands over to. It waits for the job, and gives it this terminal."""

import os
import signal
import sys
from contextlib import suppress

from torsion.commands.framework.call import NoAnswer
from torsion.commands.framework.session import Session
from torsion.commands.torque.node import remote_exec
from torsion.commands.torque.node.polling import ask_if_running, job_row, poll
from torsion.formats.reasons import sentence
from torsion.model.errors import Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.protocol.attach import Attach
from torsion.protocol.client.node_queries import Locate, RunLocation
from torsion.protocol.client.replies import Done, JobRow
from torsion.protocol.client.requests import DeleteJob

_QUIET_SECONDS = 2.0  # how long the job waits before the user is told why
_OBIT_SECONDS = 5.0  # for the server to hear how the job ended


def _print_note(text: str) -> None:
    print(f"qsub: {text}", file=sys.stderr)


def _await_start(session: Session, job: JobRef) -> tuple[JobRow, RunLocation]:
    last_note = ""
    for waited in poll(1.0):
        with suppress(NoAnswer):  # the job keeps its place through an outage, and so do we
            row = job_row(session, job)
            if row.state is JobState.COMPLETE:
                break
            if row.state is JobState.RUNNING:
                if where := ask_if_running(session, job, Locate(), RunLocation):
                    return row, where
            elif row.reason and row.reason.kind != last_note and waited > _QUIET_SECONDS:
                last_note = row.reason.kind
                if sys.stderr.isatty():
                    _print_note(sentence(row.reason))
    raise Failure(f"job {row.id} ended before it started: {_cause(row)}")


def _await_end(session: Session, job: JobRef) -> JobRow:
    for waited in poll(0.2):
        row = job_row(session, job)
        if row.state is JobState.COMPLETE or waited > _OBIT_SECONDS:
            break
    return row


def _cause(row: JobRow) -> str:
    return sentence(row.reason) if row.reason else f"exit_status {row.exit_status}"


def _run_session(session: Session, job_id: str) -> int:
    job = JobRef.parse(job_id)
    print(f"qsub: waiting for job {job_id} to start", flush=True)
    row, where = _await_start(session, job)
    print(f"qsub: job {job_id} ready\n", flush=True)
    attach = Attach(terminal=os.isatty(0) and os.isatty(1), leads=True)
    status = remote_exec.execute(remote_exec.RemoteExec(where, attach), row.job.spec.forward_x11)
    if status == remote_exec.UNREACHED and not where.direct:
        _delete(session, job_id)
    with suppress(NoAnswer):
        row = _await_end(session, job)
    if not 0 <= (row.exit_status or 0) < 256:
        _print_note(_cause(row))
    print(f"\nqsub: job {job_id} completed")
    # A shell's status is only that of the last thing typed.
    return status if row.job.tasks[0].spec.command or status == remote_exec.UNREACHED else 0


def _delete(session: Session, job_id: str) -> None:
    with suppress(Failure, Refused):  # it may have ended; if not, its node gives up on us
        session.ask(DeleteJob(JobRef.parse(job_id)), Done)


def main(job_id: str) -> int:
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with Session(on_delay=_print_note) as session:
        try:
            return _run_session(session, job_id)
        except KeyboardInterrupt:
            _delete(session, job_id)
            with suppress(OSError):
                _print_note(f"job {job_id} is being deleted")
            return 128 + signal.SIGINT
        except (Failure, Refused) as error:
            _delete(session, job_id)
            _print_note(str(error))
            return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
