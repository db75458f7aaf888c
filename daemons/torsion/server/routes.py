"""The table of requests: for each type, its handler, how to call it, and the jobs that it names.

A new request needs a type in `torsion.protocol.client`, a handler, and a row here.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, NamedTuple

from torsion.model.job.ids import JobRef
from torsion.protocol.client import requests, task_requests
from torsion.protocol.client.audit import ListEdits
from torsion.protocol.client.balances import ListBalances
from torsion.protocol.client.file_queries import FindDirectory, ReadOutput
from torsion.protocol.client.history import FindJobs, ReadPipeline, ReadUse
from torsion.protocol.client.tokens import IssueToken, ListTokens, RedeemLink, RevokeTokens
from torsion.protocol.client.workload import ListWorkload
from torsion.server.core.config import audit, qmgr, qterm, reservations, tokens
from torsion.server.core.depend import depend_text
from torsion.server.core.jobs import alter, control, reruns
from torsion.server.core.queries import (
    cluster_queries,
    file_queries,
    forwarding,
    task_queries,
    workload,
)
from torsion.server.core.run import budgets
from torsion.server.core.submit import submission, trial
from torsion.server.core.tasks import clusrun, task_control, task_creation
from torsion.server.queries import history_queries, job_search, pipelines


class RouteKind(Enum):
    """How a handler is called. Any of them may raise Refused."""

    # handler(state, requestor, body) returns the result. Its changes are committed before the
    # reply, with a receipt, so that a repeat of the request gets the same reply.
    CHANGE = auto()
    # The same, but as handler(state, requestor, job, body), for a job that the requestor may
    # control. The result is Done, unless the handler returns one.
    JOB_CHANGE = auto()
    # handler(state, requestor, ticket, body) passes a question on, and returns whom it asked.
    FORWARDED = auto()
    # handler(state, requestor, body) reads memory. Its reply waits for the next commit.
    QUERY = auto()
    # await handler(state, history, requestor, body) also reads the history in Redis. The state may
    # change meanwhile, but no job enters the history.
    HISTORY_QUERY = auto()


def _no_jobs(body: object) -> Iterable[int]:
    return ()


def _parents(body: Any) -> Iterable[int]:
    return depend_text.named_jobs(body.depend) if body.depend else ()


def _other_job(body: requests.OrderJob) -> Iterable[int]:
    return (body.other.number,)


def _listed_jobs(body: requests.ListJobs | ReadPipeline) -> Iterable[int]:
    return (ref.number for ref in body.jobs[: requests.MAX_NAMED_JOBS])


def _never(body: object) -> bool:
    return False


def _always(body: object) -> bool:
    return True


def _unless_jobs_are_named(body: requests.ListJobs) -> bool:
    return not body.jobs


class Route(NamedTuple):
    """Handlers that change the state cannot read Redis, so the named jobs are fetched first."""

    kind: RouteKind
    handler: Callable[..., Any]
    job: bool = False  # the request is about `body.job`, which a refusal also names
    other_jobs: Callable[[Any], Iterable[int]] = _no_jobs  # the numbers of any others it names
    reopens: bool = False  # it may rerun a job that has ended, and so needs that job's parents
    paged: Callable[[Any], bool] = _never  # it is a page of a listing, so short queries go first

    def job_of(self, body: Any) -> JobRef | None:
        return body.job if self.job else None

    @property
    def is_query(self) -> bool:
        return self.kind in (RouteKind.QUERY, RouteKind.HISTORY_QUERY)


_CHANGE, _JOB_CHANGE, _FORWARDED = RouteKind.CHANGE, RouteKind.JOB_CHANGE, RouteKind.FORWARDED
_QUERY, _HISTORY = RouteKind.QUERY, RouteKind.HISTORY_QUERY

ROUTES: dict[type, Route] = {
    # Torque's commands for jobs.
    requests.Submit: Route(_CHANGE, submission.submit, other_jobs=_parents),
    requests.TrySubmit: Route(_CHANGE, trial.try_submit, other_jobs=_parents),
    requests.AnnounceJob: Route(_CHANGE, submission.announce, other_jobs=_parents),
    requests.DeleteJob: Route(_JOB_CHANGE, control.delete, job=True),
    requests.HoldJob: Route(_JOB_CHANGE, control.hold, job=True),
    requests.ReleaseJob: Route(_JOB_CHANGE, control.release, job=True),
    requests.SignalJob: Route(_JOB_CHANGE, control.send_signal, job=True),
    requests.MessageJob: Route(_JOB_CHANGE, control.send_message, job=True),
    requests.RunJob: Route(_JOB_CHANGE, control.run_now, job=True),
    requests.RerunJob: Route(_JOB_CHANGE, reruns.rerun, job=True, reopens=True),
    requests.AlterJob: Route(_JOB_CHANGE, alter.alter, job=True, other_jobs=_parents),
    requests.MoveJob: Route(_JOB_CHANGE, alter.move, job=True),
    requests.OrderJob: Route(_JOB_CHANGE, alter.swap, job=True, other_jobs=_other_job),
    # Jobs of tasks.
    task_requests.CreateJob: Route(_CHANGE, task_creation.create, other_jobs=_parents),
    task_requests.CreateJobs: Route(_CHANGE, task_creation.create_all, other_jobs=_parents),
    task_requests.AddTasks: Route(_CHANGE, task_creation.add_tasks, job=True),
    task_requests.SubmitJob: Route(_JOB_CHANGE, task_creation.submit, job=True),
    task_requests.Cancel: Route(_JOB_CHANGE, task_control.cancel, job=True),
    task_requests.Requeue: Route(_JOB_CHANGE, task_control.requeue, job=True, reopens=True),
    task_requests.RunOnNodes: Route(_CHANGE, clusrun.run_on_nodes),
    # Configuration.
    requests.Configure: Route(_CHANGE, qmgr.configure),
    requests.Declare: Route(_CHANGE, qmgr.apply_inventory),
    requests.Reserve: Route(_CHANGE, reservations.reserve),
    requests.Unreserve: Route(_CHANGE, reservations.unreserve),
    requests.Terminate: Route(_CHANGE, qterm.terminate),
    IssueToken: Route(_CHANGE, tokens.issue),
    RedeemLink: Route(_CHANGE, tokens.redeem),
    RevokeTokens: Route(_CHANGE, tokens.revoke),
    # Questions for other daemons.
    requests.AskNode: Route(_FORWARDED, forwarding.ask_node),
    requests.AskRun: Route(_FORWARDED, forwarding.ask_run, job=True),
    ReadOutput: Route(_FORWARDED, file_queries.read_output, job=True),
    FindDirectory: Route(_FORWARDED, file_queries.find_directory),
    requests.AskScheduler: Route(_FORWARDED, forwarding.ask_scheduler),
    # Queries.
    requests.Describe: Route(_QUERY, cluster_queries.describe),
    requests.ListNodes: Route(_QUERY, cluster_queries.list_nodes, paged=_always),
    ListWorkload: Route(_QUERY, workload.list_workload, paged=_always),
    ListBalances: Route(_QUERY, budgets.list_balances),
    ListTokens: Route(_QUERY, tokens.list_tokens),
    ListEdits: Route(_QUERY, audit.list_edits, paged=_always),
    requests.ListJobs: Route(
        _HISTORY, history_queries.list_jobs, other_jobs=_listed_jobs, paged=_unless_jobs_are_named
    ),
    FindJobs: Route(_HISTORY, job_search.find_jobs, paged=_always),
    ReadUse: Route(_HISTORY, job_search.read_use, job=True, paged=_always),
    ReadPipeline: Route(_HISTORY, pipelines.read_pipeline, other_jobs=_listed_jobs, paged=_always),
    requests.ReadTrace: Route(_HISTORY, history_queries.read_trace, job=True),
    task_requests.BrowseJobs: Route(_HISTORY, history_queries.browse_jobs, paged=_always),
    task_requests.ViewJob: Route(_QUERY, task_queries.view_job, job=True),
    task_requests.ListTasks: Route(_HISTORY, history_queries.list_tasks, job=True, paged=_always),
    task_requests.ListSubtasks: Route(
        _HISTORY, history_queries.list_subtasks, job=True, paged=_always
    ),
}
