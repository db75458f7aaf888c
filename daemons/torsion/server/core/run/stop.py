"""Ordering nodes to kill runs. A run that is stopped stays live until its obits have arrived."""

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.job.job import Job
from torsion.model.job.run import EndKind, Part, Run, StopDecision
from torsion.model.reasons import Reason
from torsion.protocol.mom import KillRun
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.run.parts import live_parts
from torsion.server.core.state import ServerState


def stop_run(state: ServerState, run: Run, decision: StopDecision) -> None:
    """The order to kill also ends the run's series."""
    series = run.series and replace(run.series, recalled=True, cancelled_gracefully=False)
    run = replace(run, stop=decision, suspended=False, series=series)
    state.put(run)
    kill_live_parts(state, run)


def stop_job(state: ServerState, job: Job, reason: Reason) -> None:
    """Ends all of a job by the server's own decision, which counts as a failure of the job."""
    job_records.trace(state, job, sentence(reason))
    job = replace(job, stopped=reason, stop_is_failure=True)
    transitions.cancel_waiting(state, job, None, reason, aborted=True)
    for run in state.runs_of(job.number):
        if not script_has_exited(run):
            stop_run(state, run, StopDecision(reason, kill_delay(state, job)))


def script_has_exited(run: Run) -> bool:
    """Whether the script ended by itself, so that only the sisters are left to clear."""
    return run.obit is not None and run.obit.kind is EndKind.EXITED and not run.stop


def kill_delay(state: ServerState, job: Job, asked: int | None = None) -> int:
    """An owner can only shorten the site's delay, since the scheduler counts on that."""
    most = state.queue_number(job.queue, "kill_delay")
    own = job.spec.kill_delay if asked is None else asked
    return most if own is None else max(0, min(own, most))


def kill_live_parts(state: ServerState, run: Run) -> None:
    for part in live_parts(run):
        order_kill(state, run, part)


def order_kill(state: ServerState, run: Run, part: Part) -> None:
    grace = kill_delay(state, state.jobs[run.id.job], run.stop.grace if run.stop else None)
    if run.stop and run.stop.by_another:  # an operator may allow more
        grace = run.stop.grace
    cause = run.obit.reason if run.obit and part.node == run.parts[0].node else None
    signal = run.preempted.signal if run.preempted and run.lost_to_preemption else 0
    state.order(part.node, KillRun(run.id, grace, part.spool, cause=cause, signal=signal))
