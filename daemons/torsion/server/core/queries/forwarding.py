"""Passing a user's question on to a node or the scheduler, and its answer back."""

from torsion.model.cluster.node import Node
from torsion.model.errors import Code, Refused
from torsion.protocol.client.replies import Reply, Result
from torsion.protocol.client.requests import AskNode, AskRun, Question, Request
from torsion.protocol.envelopes import ToClient, ToScheduler
from torsion.protocol.mom import MomQuery
from torsion.protocol.scheduler import SchedulerQuery
from torsion.server.core import access
from torsion.server.core.access import Requestor, Role
from torsion.server.core.jobs import control
from torsion.server.core.soft_state import Ticket
from torsion.server.core.state import ServerState


def pass_on(
    state: ServerState, requestor: Requestor, host: str, request: Request, body: Question
) -> None:
    """The answer goes to `host`, which is not the asker's if the request carries a token."""
    ticket, asked = f"{host}/{request.id}", ""
    if isinstance(body, AskNode):
        node = access.find_node(state, body.node)
        if not (requestor.identity.uid == 0 and not request.token and host == node.name):
            requestor.require(Role.OPERATOR, "asking a node")
        asked = _reachable(node)
        state.order(asked, MomQuery(ticket, body.question))
    elif isinstance(body, AskRun):
        job = access.find_job(state, requestor, body.job)
        if not requestor.owns(job):
            requestor.require(Role.MANAGER, "reading another user's job")
        member = body.job.member
        if member is None and (job.array or len(job.members) > 1):
            raise Refused(Code.BAD_ARRAY, f"name one task, as {job.number}[{job.members.first}]")
        run = control.running(state, job, None if member is None else job.members.only(member))[0]
        asked = _reachable(state.nodes[run.parts[0].node])
        state.order(asked, MomQuery(ticket, body.question, run.id))
    elif state.soft_state.scheduler_running(state.steady):
        sees_all = access.sees_all(state, requestor)
        state.send(
            ToScheduler(SchedulerQuery(ticket, body.question, requestor.identity.user, sees_all))
        )
    else:
        raise Refused(Code.UNAVAILABLE, f"pbs_sched is not running on {state.site.host}")
    state.soft_state.tickets[ticket] = Ticket(asked, host, request.client, request.id, state.steady)


def _reachable(node: Node) -> str:
    if node.down:
        raise Refused(Code.UNAVAILABLE, f"node {node.name} is down; `pbsnodes -ln` says why")
    return node.name


def pass_back(state: ServerState, answerer: str, ticket: str, result: Result) -> None:
    found = state.soft_state.tickets.get(ticket)
    if found and found.asked == answerer:
        del state.soft_state.tickets[ticket]
        state.send(ToClient(found.host, found.client, Reply(found.request, result)))
