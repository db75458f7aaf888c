"""Forwarding a user's question to a node or to the scheduler, and passing the answer back."""

from torsion.model.cluster.node import Node
from torsion.model.errors import Code, Refused
from torsion.protocol.client.replies import Reply, Result
from torsion.protocol.client.requests import AskNode, AskRun, AskScheduler
from torsion.protocol.envelopes import ToClient, ToScheduler
from torsion.protocol.mom import MomQuery
from torsion.protocol.scheduler import SchedulerQuery
from torsion.server.core import access
from torsion.server.core.access import Requestor, Role
from torsion.server.core.jobs import control
from torsion.server.core.state import ServerState


def ask_node(state: ServerState, requestor: Requestor, ticket: str, body: AskNode) -> str:
    node = access.find_node(state, body.node)
    root_there = requestor.identity.uid == 0 and not requestor.token and requestor.host == node.name
    if not root_there:
        requestor.require(Role.OPERATOR, "asking a node")
    state.order(_reachable(node), MomQuery(ticket, body.question))
    return node.name


def ask_run(state: ServerState, requestor: Requestor, ticket: str, body: AskRun) -> str:
    job, member = access.find_job(state, requestor, body.job), body.job.member
    if not requestor.owns(job):
        requestor.require(Role.MANAGER, "reading another user's job")
    if member is None and (job.array or len(job.members) > 1):
        raise Refused(Code.BAD_ARRAY, f"name one task, as {job.number}[{job.members.first}]")
    run = control.require_runs(state, job, None if member is None else job.members.only(member))[0]
    node = state.nodes[run.parts[0].node]
    state.order(_reachable(node), MomQuery(ticket, body.question, run.id))
    return node.name


def ask_scheduler(state: ServerState, requestor: Requestor, ticket: str, body: AskScheduler) -> str:
    if not state.soft_state.scheduler_running(state.seconds_since_load):
        raise Refused(Code.UNAVAILABLE, f"pbs_sched is not running on {state.site.host}")
    user, sees_all = requestor.identity.user, access.sees_all(state, requestor)
    state.send(ToScheduler(SchedulerQuery(ticket, body.question, user, sees_all)))
    return ""  # the scheduler's messages come from no host


def _reachable(node: Node) -> str:
    if node.down:
        raise Refused(Code.UNAVAILABLE, f"node {node.name} is down; `pbsnodes -ln` says why")
    return node.name


def pass_back(state: ServerState, answerer: str, ticket: str, result: Result) -> None:
    found = state.soft_state.tickets.get(ticket)
    if found and found.asked == answerer:
        del state.soft_state.tickets[ticket]
        state.send(ToClient(found.host, found.client, Reply(found.request, result)))
