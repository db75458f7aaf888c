"""Passes each message to its handler. Requests go by the table in `routes`.

Like the handlers, this does no I/O. The main loop asks it what a request needs from the history,
and fetches that first. Queries are answered in `queries`.
"""

import traceback
from collections.abc import Mapping

from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.protocol.client.replies import Done, Refusal, Reply, Result
from torsion.protocol.client.requests import AlterJob, Body, Request
from torsion.protocol.envelopes import Incoming, ToClient
from torsion.protocol.mom import Heartbeat, MomReply, PartReport
from torsion.protocol.scheduler import PendingReasons, Proposal, SchedulerReply
from torsion.protocol.store.tables import Receipt
from torsion.server.core import access, guard
from torsion.server.core.access import PrefetchedHistory, Requestor
from torsion.server.core.config.qmgr import DryRun
from torsion.server.core.depend import dependencies, dependency_pages
from torsion.server.core.nodes import heartbeats
from torsion.server.core.queries import forwarding
from torsion.server.core.run import series_reports, start
from torsion.server.core.soft_state import Ticket
from torsion.server.core.state import FAULT, ServerState
from torsion.server.routes import ROUTES, Route, RouteKind

NOTHING_PREFETCHED = PrefetchedHistory()


def handle(
    state: ServerState, incoming: Incoming, prefetched: PrefetchedHistory = NOTHING_PREFETCHED
) -> None:
    """Handles any message but a query. If it raises, no row has changed and nothing is sent."""
    host, message = incoming
    if isinstance(message, Heartbeat) and heartbeats.note_if_idle(state, host, message):
        return
    with state.atomic():
        match message:
            case Request():
                _on_request(state, host, message, prefetched)
            case Heartbeat() if host in state.nodes:
                heartbeats.on_heartbeat(state, state.nodes[host], message)
            case PartReport() if host in state.nodes:
                series_reports.on_report(state, state.nodes[host], message)
            case MomReply() | SchedulerReply():
                forwarding.pass_back(state, host, message.ticket, message.result)
            case Proposal():
                start.on_proposal(state, message)
            case PendingReasons():
                _on_pending_reasons(state, message)
    if state.index.unsettled or state.index.dependants.delays:
        settle_dependencies(state)


def report_internal_error(state: ServerState, incoming: Incoming) -> None:
    """A bug in one handler must not stop the server, or leave a client without a reply."""
    host, message = incoming
    state.log(
        FAULT, "PBS_Server", f"{type(message).__name__} from {host}: {traceback.format_exc()}"
    )
    if isinstance(message, Request):
        refusal = Refusal(Code.INTERNAL, "nothing was changed; the server's log has the details")
        state.send(ToClient(host, message.client, Reply(message.id, refusal)))


def settle_dependencies(state: ServerState) -> bool:
    """Returns whether more are left to settle. It never raises."""
    return guard.attempt_batch(state, "settling dependencies", lambda: dependencies.settle(state))


def _on_pending_reasons(state: ServerState, message: PendingReasons) -> None:
    soft_state = state.soft_state
    soft_state.note_pending_reasons(message, state.seconds_since_load)
    if message.complete and message.capabilities != soft_state.scheduler_capabilities:
        soft_state.scheduler_capabilities = message.capabilities
        names = " ".join(message.capabilities) or "none"
        state.log("Svr", "pbs_sched", f"has the capabilities: {names}")


def _on_request(
    state: ServerState, host: str, request: Request, prefetched: PrefetchedHistory
) -> None:
    key, body = f"{host}/{request.id}", request.body
    route = ROUTES[type(body)]
    result: Result
    try:
        if key in state.receipts:
            result = state.receipts[key].result
        else:
            with state.atomic():
                requestor = access.sender_of(state, request, host, prefetched)
                if route.kind is RouteKind.FORWARDED:
                    # The reply goes to `host`, which is not the requestor's if it has a token.
                    asked = route.handler(state, requestor, key, body)
                    ticket = Ticket(
                        asked, host, request.client, request.id, state.seconds_since_load
                    )
                    state.soft_state.tickets[key] = ticket
                    return
                result = _change(state, requestor, route, body)
                state.put(Receipt(key, result, state.loaded_at + state.seconds_since_load))
    except DryRun as dry_run:
        result = dry_run.done
    except Refused as refusal:
        result = refusal_of(state, body, refusal)
        state.log("Req", f"{request.caller.user}@{host}", f"{type(body).__name__}: {refusal}")
    state.send(ToClient(host, request.client, Reply(request.id, result)))


def _change(state: ServerState, requestor: Requestor, route: Route, body: Body) -> Result:
    if route.kind is RouteKind.CHANGE:
        result: Result = route.handler(state, requestor, body)
        return result
    ref = route.job_of(body)
    if route.kind is not RouteKind.JOB_CHANGE or ref is None:
        raise Refused(Code.INVALID_REQUEST, f"{type(body).__name__} changes nothing")
    job = access.find_job(state, requestor, ref)
    requestor.require_control(job)
    return route.handler(state, requestor, job, body) or Done()


def refusal_of(state: ServerState, body: Body, refusal: Refused) -> Refusal:
    ref = ROUTES[type(body)].job_of(body)
    return Refusal(
        refusal.code, refusal.detail, ref.full(state.suffix) if ref else "", refusal.field
    )


def needs_prefetch(state: ServerState, body: Body) -> bool:
    return bool(
        jobs_to_prefetch(state, body)
        or environments_to_prefetch(state, body)
        or parents_to_prefetch(state, body, {})
    )


def jobs_to_prefetch(state: ServerState, body: Body) -> set[int]:
    """Returns the jobs that a request names and that can only be in the history."""
    route = ROUTES[type(body)]
    named = [*route.other_jobs(body), *([ref.number] if (ref := route.job_of(body)) else ())]
    return {n for n in named if n not in state.jobs and n < state.next_job_number}


def parents_to_prefetch(state: ServerState, body: Body, prefetched: Mapping[int, Job]) -> set[int]:
    """For a request that reruns an ended job, returns its parents that are not in memory."""
    route = ROUTES[type(body)]
    if not route.reopens or (ref := route.job_of(body)) is None:
        return set()
    job = state.jobs.get(ref.number) or prefetched.get(ref.number)
    own = dependency_pages.of(state, job) if job and job.ended else ()
    return {each.job for each in own if each.job not in state.jobs}


def environments_to_prefetch(state: ServerState, body: Body) -> list[str]:
    """`qalter -v` merges its environment variables with the stored ones."""
    if isinstance(body, AlterJob) and body.environment and body.job.number in state.jobs:
        return [state.jobs[body.job.number].environment]
    return []
