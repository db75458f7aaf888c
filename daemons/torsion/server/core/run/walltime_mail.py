"""Mails a job's owner when a run has used a given share of its walltime.

The schedule is soft state. After a restart it is made again, without the times that have passed.
"""

from heapq import heappop, heappush

from torsion.model.job.job import Job
from torsion.model.job.run import Run
from torsion.server.core.jobs import job_records
from torsion.server.core.state import ServerState

_AT_ONCE = 100


def schedule(state: ServerState, job: Job, run: Run) -> None:
    for percent in job.spec.mail_at_percents:
        if (due := _due(job, run, percent)) > state.now:
            heappush(state.soft_state.walltime_mail, (due, run.key, percent))


def on_loaded(state: ServerState) -> None:
    for run in state.runs.values():
        if run.began and (job := state.jobs.get(run.id.job)):
            schedule(state, job, run)


def send_due(state: ServerState) -> bool:
    """Returns whether more may be due."""
    waiting = state.soft_state.walltime_mail
    for _ in range(_AT_ONCE):
        if not waiting or waiting[0][0] > state.now:
            return False
        _, key, percent = heappop(waiting)
        run = state.runs.get(key)
        if run and not (run.stop or run.obit):
            job = state.jobs[run.id.job]
            if (due := _due(job, run, percent)) > state.now:  # its walltime was raised
                heappush(waiting, (due, key, percent))
            elif job.request.walltime:
                headline = f"Reached {percent}% of its walltime"
                job_records.mail_owner(state, job, "a", headline, None, run)
    return True


def _due(job: Job, run: Run, percent: int) -> float:
    return run.started_at + run.paused_seconds + job.request.walltime * percent / 100
