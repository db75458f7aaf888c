"""Sums up unfinished work by user and queue, and counts how long jobs waited."""

from bisect import bisect_left

from torsion.model.job.job import Job, JobState, run_state
from torsion.protocol.client.workload import (
    WAIT_BOUNDS_SECONDS,
    ListWorkload,
    UserWork,
    Waits,
    WorkloadPage,
)
from torsion.server.core.access import Requestor, sees_all
from torsion.server.core.state import ServerState

_PAGE_EFFORT = 1000  # Each job, task and run counts as one.


def note_first_start(state: ServerState, job: Job) -> None:
    by_queue, seconds = state.soft_state.waits_by_queue, _waited(state, job)
    before = by_queue.get(job.queue) or Waits()
    counts = list(before.counts)
    counts[bisect_left(WAIT_BOUNDS_SECONDS, seconds)] += 1
    by_queue[job.queue] = Waits(tuple(counts), before.seconds + seconds)


def list_workload(state: ServerState, requestor: Requestor, query: ListWorkload) -> WorkloadPage:
    """The jobs are visited only when somebody asks, so that a submit pays nothing for this."""
    work: dict[tuple[str, str], UserWork] = {}
    effort, may_see_all = 0, sees_all(state, requestor)
    for number in state.index.numbers_from(query.cursor):
        if effort >= _PAGE_EFFORT:
            return WorkloadPage(list(work.values()), cursor=number)
        effort += 1
        if (job := state.jobs.outline(number)) and not job.ended:
            key = job.queue, job.owner.user if may_see_all or requestor.owns(job) else ""
            work[key] = _with_job(state, job, work.get(key) or UserWork(*key))
            effort += len(job.tasks) + job.running
    return WorkloadPage(list(work.values()), dict(state.soft_state.waits_by_queue))


def _with_job(state: ServerState, job: Job, work: UserWork) -> UserWork:
    counts, slots, gpus, wait = dict(work.states), work.slots, work.gpus, work.longest_wait
    waiting_state = job.waiting_state
    added = [
        (waiting_state, sum(len(task.waiting) for task in job.tasks) + (not job.tasks)),
        (JobState.HELD, sum(len(task.held) for task in job.tasks)),
    ]
    for run in state.runs_of(job.number) if job.running else ():
        if not run.ended_at:
            added.append((run_state(run), 1))
            slots += 0 if run.lent_at else run.slots
            gpus += sum(len(part.gpus) for part in run.parts)
    for each, count in added:
        if count:
            counts[each] = counts.get(each, 0) + count
    if waiting_state is JobState.QUEUED and not job.started_at:
        wait = max(wait, _waited(state, job))
    return UserWork(work.queue, work.user, counts, slots, gpus, wait)


def _waited(state: ServerState, job: Job) -> float:
    """The wait begins when the job first may start, so a hold from its submission is no part."""
    return max(0.0, state.now - (job.eligible_at or state.now))
