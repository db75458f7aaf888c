"""Works out a part's obit, which is its exit status and the reason for it, from how it ended."""

import signal

from torsion.model.job.run import EndKind, ExitStatus, Obit
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.supervisor.processes.children import SIGNAL_BASE, LaunchError, system_error
from torsion.mom.supervisor.processes.job_processes import JobProcesses
from torsion.mom.supervisor.processes.worker import SpawnedProcess


def of_job(
    job: JobProcesses,
    exit_code: int | None,
    *,
    first_part: bool,
    killed: bool,
    node_shutting_down: bool,
) -> Obit:
    """`exit_code` is the script's if it ended by itself, and None if the supervisor ended it."""
    usage, leader = job.usage, job.leader
    if violation := job.violation:
        return Obit(violation.kind, violation.status, violation.reason, usage)
    if exit_code is not None:
        if isinstance(leader, SpawnedProcess) and leader.lost:
            return Obit(EndKind.LOST, ExitStatus.LOST, because(ReasonKind.STARTER_KILLED), usage)
        status = exit_code if exit_code >= 0 else SIGNAL_BASE - exit_code
        return Obit(EndKind.EXITED, status, None, usage)
    if node_shutting_down:
        return Obit(EndKind.LOST, ExitStatus.LOST, because(ReasonKind.NODE_SHUT_DOWN), usage)
    if not first_part:  # A sister has no script, so being told to stop is its normal end.
        return Obit(EndKind.EXITED, 0, None, usage)
    if job.abandoned and not killed:
        reason = because(ReasonKind.TERMINAL_LOST)
        return Obit(EndKind.EXITED, SIGNAL_BASE + signal.SIGHUP, reason, usage)
    last_signal = signal.SIGKILL if leader and leader.code == -signal.SIGKILL else signal.SIGTERM
    return Obit(EndKind.EXITED, SIGNAL_BASE + last_signal, None, usage)


def of_failed_start(job: JobProcesses, error: LaunchError | OSError) -> Obit:
    if violation := job.violation:  # Its limit is too small to start in, on this node or any other.
        return Obit(violation.kind, violation.status, violation.reason, job.usage)
    reason = error.reason if isinstance(error, LaunchError) else system_error(error)
    if job.leader and job.leader.may_have_begun:  # It was given up at the last moment.
        return Obit(EndKind.LOST, ExitStatus.LOST, reason, job.usage)
    return Obit(EndKind.CANNOT_START, ExitStatus.START_FAILED, reason)


def undelivered_reason(failure: Reason | None, kept: Reason | None) -> Reason | None:
    """Combines why delivery failed and where the output is kept into one reason for the owner."""
    if failure and kept and failure.kind == ReasonKind.OUTPUT_UNDELIVERED:
        return Reason(ReasonKind.OUTPUT_STRANDED, failure.figures | kept.figures)
    if not failure or failure.kind == ReasonKind.COPY_INTERRUPTED:
        return kept or failure
    return failure
