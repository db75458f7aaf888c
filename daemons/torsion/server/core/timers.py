"""The server's work at start-up, and its periodic work: silent nodes, deadlines and archiving."""

from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from itertools import islice, takewhile

from msgspec.structs import replace

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.protocol.mom import RequestHeartbeat
from torsion.protocol.store.commits import Archive
from torsion.protocol.store.live_tables import Cluster
from torsion.protocol.store.tables import Change, Table
from torsion.server.core import guard
from torsion.server.core.depend import dependencies, dependency_pages
from torsion.server.core.earlier_rows import upgraded_job
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.nodes import heartbeats
from torsion.server.core.run import preemption, stop, walltime_mail
from torsion.server.core.state import ServerState
from torsion.server.core.submit import admission
from torsion.server.core.tasks import clusrun

RECEIPT_SECONDS = 300  # longer than a command repeats a request that may have been done
_TICKET_SECONDS = 60
_JOBS_AT_ONCE = 500


def load_row(state: ServerState, change: Change) -> None:
    """A job or run that cannot be indexed is left in the store, and the others are served."""
    try:
        state.apply(change.table, change.key, change.row)
    except Exception:
        if change.table not in (Table.JOBS, Table.RUNS):
            raise  # every job depends on settings, queues and nodes
        Cluster.apply(state, change.table, change.key, None)
        guard.report(state, f"row {change.key} of {change.table}", "it could not be loaded")


def on_loaded(state: ServerState) -> None:
    """Sorts and upgrades the loaded rows, and asks for heartbeats, which are not stored."""
    state.sort_nodes()
    state.count_packed()
    state.loaded_at = max(state.now, state.receipts.sort())
    pages = state.index.dependants.pages
    for number in [number for number in pages if number not in state.jobs]:
        dependency_pages.drop_pages(state, number)
    for job in list(state.jobs.rows.values()):
        if job.reason or job.stopped or job.composed or job.dependencies or job.number in pages:
            guard.attempt(state, "loading a job", job.number, partial(_upgrade, state, job.number))
    for number in state.index.dependants.by_parent:
        if number in state.jobs:
            transitions.notify_dependants(state, state.jobs[number])
    walltime_mail.on_loaded(state)
    for node in state.nodes.values():
        since = state.soft_state.down_steady if node.down else state.soft_state.heard_steady
        since[node.name] = state.seconds_since_load
        state.order(node.name, RequestHeartbeat())


def _upgrade(state: ServerState, number: int) -> None:
    if job := state.jobs.get(number):
        if (upgraded := upgraded_job(job)) is not job:
            state.put(upgraded)
        dependencies.on_loaded(state, upgraded)


def tick(state: ServerState) -> bool:
    """Does the periodic work. Returns whether more is due than one call should do."""
    activities: dict[str, Callable[[ServerState], object]] = {
        "checking for silent nodes": heartbeats.check_silence,
        "checking preemptions": preemption.check_preemptions,
        "mailing about walltimes": walltime_mail.send_due,
        "routing jobs": admission.retry_routes,
        "dropping what has expired": _drop_expired,
        "releasing deferred jobs": _release_deferred,
        "dropping receipts": _drop_receipts,
        "stopping jobs that are over their run time": _stop_overdue,
        "starting commands from clusrun": clusrun.start_some,
    }
    more = [guard.attempt_batch(state, name, partial(do, state)) for name, do in activities.items()]
    return any(more)


def archive(state: ServerState) -> bool:
    """Moves jobs to the history once keep_completed has passed. Returns whether more are due."""
    return guard.attempt_batch(state, "moving jobs to the history", partial(_archive, state))


def _drop_expired(state: ServerState) -> None:
    for reservation in list(state.reservations.values()):
        if reservation.end is not None and reservation.end <= state.now:
            state.drop(reservation)
    tickets = state.soft_state.tickets
    for key in [
        k
        for k, each in tickets.items()
        if state.seconds_since_load - each.seconds_since_load > _TICKET_SECONDS
    ]:
        del tickets[key]
    state.index.compact(state.jobs, len(state.jobs))


def _stop_overdue(state: ServerState) -> bool:
    due = state.index.deadlines
    if not due or due[0][0] > state.now:
        return False
    number = heappop(due)[1]
    guard.attempt(state, "stopping a job at its run time", number, partial(_stop, state, number))
    return True


def _stop(state: ServerState, number: int) -> None:
    job = state.jobs.get(number)
    if job and 0 < job.deadline <= state.now:
        reason = because(ReasonKind.JOB_OVER_TIME, limit_seconds=job.spec.runtime, job=job.number)
        stop.stop_job(state, job, reason)


def _release_deferred(state: ServerState) -> bool:
    due = state.index.deferred
    for _ in range(_JOBS_AT_ONCE):
        if not due or due[0][0] > state.now:
            return False
        number = heappop(due)[1]
        guard.attempt(state, "releasing a deferred job", number, partial(_release, state, number))
    return True


def _release(state: ServerState, number: int) -> None:
    job = state.jobs.get(number)
    if job and job.deferred and job.spec.not_before <= state.now:
        job_records.trace(state, job, "its start time has come")
        transitions.save(state, replace(job, deferred=False))


def _archive(state: ServerState) -> bool:
    def move(number: int) -> None:
        if (job := state.jobs.get(number)) and job.ended:
            job = dependency_pages.whole(state, job)
            dependency_pages.drop_pages(state, number)
            state.drop(job)
            state.write(Archive(job))

    count = 0
    for queue, ended in list(state.index.completed.items()):
        latest = state.now - state.queue_number(queue, "keep_completed")
        while ended and ended[0][0] <= latest:
            if count >= _JOBS_AT_ONCE:
                return True
            (since, number), count = heappop(ended), count + 1
            job = state.jobs.get(number)
            if not (job and job.ended and job.ended_at <= since):
                continue
            if dependencies.is_awaited(state, number):
                heappush(ended, (latest + 1, number))
            else:
                guard.attempt(state, "moving a job to the history", number, partial(move, number))
    return False


def _drop_receipts(state: ServerState) -> bool:
    """Receipts age on the monotonic clock, so that a step of the wall clock drops none early."""
    if (
        state.seconds_since_load < RECEIPT_SECONDS / 2
    ):  # the clock may have stepped before the restart
        return False
    latest = state.loaded_at + state.seconds_since_load - RECEIPT_SECONDS
    if (pack := next(iter(state.receipts.packs.values()), None)) and pack.at < latest:
        state.drop(pack)
        return True
    oldest = islice(state.receipts.values(), _JOBS_AT_ONCE)
    expired = list(takewhile(lambda receipt: receipt.at < latest, oldest))
    for receipt in expired:
        state.drop(receipt)
    return len(expired) == _JOBS_AT_ONCE
