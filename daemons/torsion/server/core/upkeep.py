"""What the server does when it has loaded its state, and as time passes."""

from heapq import heappop
from itertools import islice, takewhile

from msgspec.structs import replace

from torsion.model.commits import Archive
from torsion.model.earlier_rows import upgraded_job
from torsion.model.orders import Poll
from torsion.model.reasons import because
from torsion.server.core import admission, immediate, liveness, notices, progress, runs
from torsion.server.core.state import ServerState

RECEIPT_SECONDS = 300  # longer than a command repeats a request that may have been done
_TICKET_SECONDS = 60
_JOBS_AT_ONCE = 500


def on_loaded(state: ServerState) -> None:
    """Redis returns rows in no order, and nodes must say again what the last server had heard."""
    state.sort_nodes()
    state.receipts = dict(sorted(state.receipts.items(), key=lambda item: item[1].at))
    state.loaded_at = max([state.now, *(receipt.at for receipt in state.receipts.values())])
    for job in list(state.jobs.values()):
        if (upgraded := upgraded_job(job)) is not job:
            state.put(upgraded)
    state.index.unsettled = dict.fromkeys(state.index.dependants)
    for node in state.nodes.values():
        since = state.hearsay.down_steady if node.down else state.hearsay.heard_steady
        since[node.name] = state.steady
        state.order(node.name, Poll())


def tick(state: ServerState) -> bool:
    """Whether more is due than one call should do."""
    liveness.check_silence(state)
    admission.retry_routes(state)
    for reservation in list(state.reservations.values()):
        if reservation.end is not None and reservation.end <= state.now:
            state.drop(reservation)
    tickets = state.hearsay.tickets
    for key in [k for k, each in tickets.items() if state.steady - each.steady > _TICKET_SECONDS]:
        del tickets[key]
    state.index.compact(state.jobs, len(state.jobs))
    done = _release_deferred(state), _archive(state), _drop_receipts(state)
    return any([max(done) >= _JOBS_AT_ONCE, _stop_overdue(state), immediate.start_some(state)])


def _stop_overdue(state: ServerState) -> bool:
    due = state.index.deadlines
    if not due or due[0][0] > state.now:
        return False
    job = state.jobs.get(heappop(due)[1])
    if job and 0 < job.deadline <= state.now:
        reason = because("job_over_time", limit_seconds=job.spec.runtime, job=job.number)
        runs.stop_job(state, job, reason)
    return True


def _release_deferred(state: ServerState) -> int:
    due, count = state.index.deferred, 0
    while due and due[0][0] <= state.now and count < _JOBS_AT_ONCE:
        job, count = state.jobs.get(heappop(due)[1]), count + 1
        if job and job.deferred and job.spec.not_before <= state.now:
            notices.trace(state, job, "its start time has come")
            progress.save(state, replace(job, deferred=False))
    return count


def _archive(state: ServerState) -> int:
    count = 0
    for queue, ended in state.index.completed.items():
        latest = state.now - state.queue_number(queue, "keep_completed")
        # Dependants are settled against a job in memory, so it stays until they have been.
        while ended and ended[0][0] <= latest and ended[0][1] not in state.index.unsettled:
            if count >= _JOBS_AT_ONCE:
                return count
            ended_at, number = heappop(ended)
            job, count = state.jobs.get(number), count + 1
            if job and job.ended and job.ended_at == ended_at:
                state.drop(job)
                state.write(Archive(job))
    return count


def _drop_receipts(state: ServerState) -> int:
    """They age on the steady clock, so that no step of the wall clock forgets one early."""
    if state.steady < RECEIPT_SECONDS / 2:  # it may have been stepped before the restart
        return 0
    latest = state.loaded_at + state.steady - RECEIPT_SECONDS
    oldest = islice(state.receipts.values(), _JOBS_AT_ONCE)
    expired = list(takewhile(lambda receipt: receipt.at < latest, oldest))
    for receipt in expired:
        state.drop(receipt)
    return len(expired)
