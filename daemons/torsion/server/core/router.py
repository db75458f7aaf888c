"""From a message to the decision that handles it."""

from collections.abc import Callable, Mapping
from typing import Any

from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.protocol.client import requests
from torsion.protocol.client.replies import Done, Refusal, Reply, Result
from torsion.protocol.client.requests import Body, Request
from torsion.protocol.client.task_requests import (
    AddTasks,
    Cancel,
    CreateJob,
    CreateJobs,
    Requeue,
    RunOnNodes,
    SubmitJob,
)
from torsion.protocol.client.tokens import IssueToken, RedeemLink, RevokeTokens
from torsion.protocol.envelopes import Incoming, ToClient
from torsion.protocol.mom import Heartbeat, MomReply, PartReport
from torsion.protocol.scheduler import PendingReasons, Proposal, SchedulerReply
from torsion.protocol.store.tables import Receipt
from torsion.server.core import access, guard
from torsion.server.core.access import PrefetchedHistory, Requestor, Role
from torsion.server.core.config import qmgr, reservations, tokens
from torsion.server.core.depend import depend_text, dependencies, dependency_pages
from torsion.server.core.earlier_rows import upgraded_job
from torsion.server.core.jobs import alter, control, reruns
from torsion.server.core.nodes import heartbeats
from torsion.server.core.queries import forwarding
from torsion.server.core.run import obits, start
from torsion.server.core.state import ServerState
from torsion.server.core.submit import submission
from torsion.server.core.tasks import clusrun, task_control, task_creation

_JOB_ACTIONS: dict[type, Callable[[ServerState, Requestor, Any, Any], None]] = {
    requests.DeleteJob: control.delete,
    requests.HoldJob: control.hold,
    requests.ReleaseJob: control.release,
    requests.RerunJob: reruns.rerun,
    requests.SignalJob: control.send_signal,
    requests.MessageJob: control.append,
    requests.RunJob: control.force,
    requests.AlterJob: alter.alter,
    requests.MoveJob: alter.move,
    requests.OrderJob: alter.swap,
    SubmitJob: task_creation.submit,
    Cancel: task_control.cancel,
    Requeue: task_control.requeue,
}
NOTHING_PREFETCHED = PrefetchedHistory()


class _DryRun(Exception):
    def __init__(self, done: Done) -> None:
        self.done = done


def jobs_to_recall(state: ServerState, body: Body) -> set[int]:
    """The jobs that a request names and that can only be in the history."""
    named = [ref.number for ref in getattr(body, "jobs", ())[: requests.MAX_NAMED_JOBS]]
    named += [getattr(body, name).number for name in ("job", "other") if hasattr(body, name)]
    named += depend_text.named_jobs(getattr(body, "depend", None) or "")
    return {n for n in named if n not in state.jobs and n < state.next_job_number}


def parents_to_recall(state: ServerState, body: Body, prefetched: Mapping[int, Job]) -> set[int]:
    """Those that a job depends on and that can only be in the history, if it is to run again."""
    if not isinstance(body, requests.RerunJob | Requeue):
        return set()
    job = state.jobs.get(body.job.number) or prefetched.get(body.job.number)
    own = dependency_pages.of(state, job) if job and job.ended else ()
    return {each.job for each in own if each.job not in state.jobs}


def from_history(jobs: Mapping[int, Job]) -> dict[int, Job]:
    return {number: upgraded_job(job) for number, job in jobs.items()}


def environments_to_recall(state: ServerState, body: Body) -> list[str]:
    if isinstance(body, requests.AlterJob) and body.environment and body.job.number in state.jobs:
        return [state.jobs[body.job.number].environment]
    return []


def handle(
    state: ServerState, incoming: Incoming, prefetched: PrefetchedHistory = NOTHING_PREFETCHED
) -> None:
    """Everything but queries. If it raises, the state is as it was."""
    host, message = incoming
    with state.atomic():
        match message:
            case Request():
                _on_request(state, host, message, prefetched)
            case Heartbeat() if host in state.nodes:
                heartbeats.on_heartbeat(state, state.nodes[host], message)
            case PartReport() if host in state.nodes:
                obits.on_part_report(state, state.nodes[host], message)
            case MomReply() | SchedulerReply():
                forwarding.pass_back(state, host, message.ticket, message.result)
            case Proposal():
                start.on_proposal(state, message)
            case PendingReasons():
                state.soft_state.note_outlook(message, state.steady)
    settle_dependencies(state)


def settle_dependencies(state: ServerState) -> bool:
    """Whether more are left to settle. It never raises."""
    return guard.attempt_batch(state, "settling dependencies", lambda: dependencies.settle(state))


def _on_request(
    state: ServerState, host: str, request: Request, prefetched: PrefetchedHistory
) -> None:
    key, body = f"{host}/{request.id}", request.body
    result: Result
    try:
        if key in state.receipts:
            result = state.receipts[key].result
        else:
            with state.atomic():
                requestor = access.sender_of(state, request, host, prefetched)
                if isinstance(body, requests.Question):
                    forwarding.pass_on(state, requestor, host, request, body)
                    return
                result = _act(state, requestor, body)
                state.put(Receipt(key, result, state.loaded_at + state.steady))
    except _DryRun as dry_run:
        result = dry_run.done
    except Refused as refusal:
        result = refusal_of(state, body, refusal)
        state.log("Req", f"{request.caller.user}@{host}", f"{type(body).__name__}: {refusal}")
    state.send(ToClient(host, request.client, Reply(request.id, result)))


def refusal_of(state: ServerState, body: Body, refusal: Refused) -> Refusal:
    subject = body.job.full(state.suffix) if hasattr(body, "job") else ""
    return Refusal(refusal.code, refusal.detail, subject)


def _act(state: ServerState, requestor: Requestor, body: Body) -> Result:
    match body:
        case requests.Submit():
            return submission.submit(state, requestor, body)
        case CreateJob():
            return task_creation.create(state, requestor, body)
        case CreateJobs():
            return task_creation.create_all(state, requestor, body)
        case AddTasks():
            return task_creation.add_tasks(
                state, requestor, access.find_job(state, requestor, body.job), body
            )
        case RunOnNodes():
            return clusrun.run_on_nodes(state, requestor, body)
        case requests.JobRequest() | SubmitJob() | Cancel() | Requeue():
            job = access.find_job(state, requestor, body.job)
            requestor.require_control(job)
            _JOB_ACTIONS[type(body)](state, requestor, job, body)
            return Done()
        case requests.Configure():
            return qmgr.configure(state, requestor, body.directives)
        case requests.Declare():
            done = qmgr.declare(state, requestor, body.directives)
            if body.dry_run:
                raise _DryRun(done)
            return done
        case requests.Reserve():
            return reservations.reserve(state, requestor, body.reservation)
        case requests.Unreserve():
            return reservations.unreserve(state, requestor, body.name)
        case IssueToken():
            return tokens.issue(state, requestor, body)
        case RedeemLink():
            return tokens.redeem(state, requestor, body)
        case RevokeTokens():
            return tokens.revoke(state, requestor, body)
        case requests.Terminate():
            requestor.require(Role.OPERATOR, "qterm")
            state.log("Svr", "PBS_Server", f"stopping at request of {requestor}; jobs run on")
            state.terminating = True
            return Done()
    raise Refused(Code.INVALID_REQUEST, f"{type(body).__name__} changes nothing")
