"""Handles clusrun, which starts an operator's command on named nodes without waiting for slots."""

from functools import partial
from itertools import islice

from msgspec.structs import replace

from torsion.model.errors import Code, Refused
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind, ExitStatus, Obit, Part
from torsion.model.job.spec import Array, JobSpec
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.protocol.client.task_requests import MAX_COMMAND_NODES, RunOnNodes
from torsion.protocol.client.task_views import JobAccepted
from torsion.protocol.store.tables import Counter
from torsion.server.core import guard
from torsion.server.core.access import Requestor, Role, find_node
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.run import obits, start
from torsion.server.core.state import NEXT_JOB, ServerState
from torsion.server.core.submit import submission
from torsion.server.core.tasks.task_validation import TaskMaker

_STARTED_AT_ONCE = 64
_STARTING = "starting a command from clusrun"
_SPEC = JobSpec(name="clusrun", rerunnable=False, mail_points="p")


def run_on_nodes(state: ServerState, requestor: Requestor, request: RunOnNodes) -> JobAccepted:
    requestor.require(Role.OPERATOR, "running a command on nodes at once")
    owner, definition = submission.owner_of(state, requestor, None), request.definition
    if not 0 < len(request.nodes) <= MAX_COMMAND_NODES:
        detail = f"name from 1 to {MAX_COMMAND_NODES} nodes, not {len(request.nodes)}"
        raise Refused(Code.UNKNOWN_NODE, detail)
    if definition.sweep or definition.cores or definition.resources or definition.depends_on:
        detail = "a command that runs at once takes no sweep, cores, resources or dependencies"
        raise Refused(Code.INVALID_REQUEST, detail)
    nodes = tuple(dict.fromkeys(find_node(state, typed).name for typed in request.nodes))
    job = submission.new_job(state, requestor, owner, _SPEC, request.environment, hold=False)
    members = Ranges(((1, len(nodes)),))
    spec = TaskMaker(state, job).spec_of(definition, 1)
    task = Task(replace(spec, array=Array(members), swept=True, nodes=nodes), waiting=members)
    job = replace(job, composed=True, queue=_queue(state), tasks=(task,))
    job = transitions.save(state, transitions.with_shape(job))
    state.put(Counter(NEXT_JOB, job.number + 1))
    command = definition.command[:1000]
    job_records.trace(state, job, f"Run on {len(nodes)} nodes at request of {requestor}: {command}")
    _start_members(state, job.number)
    return JobAccepted(job.number, (1,))


def _queue(state: ServerState) -> str:
    """The job is listed under a queue, but that queue's limits do not apply to it."""
    usable = [name for name, queue in state.queues.items() if not queue.routes]
    if not usable:
        raise Refused(Code.NO_DEFAULT_QUEUE, "the server has no execution queue; create one first")
    default = state.settings.text("default_queue")
    return default if default in usable else usable[0]


def start_some(state: ServerState) -> bool:
    """Starts one job's command on some more of its nodes. Returns whether more may be left."""
    for number in state.index.from_clusrun:
        if not guard.is_set_aside(state, _STARTING, number):
            guard.attempt(state, _STARTING, number, partial(_start_members, state, number))
            return bool(state.index.from_clusrun)
    return False


def _start_members(state: ServerState, number: int) -> None:
    if number not in state.index.from_clusrun:
        return
    for member in islice(state.jobs[number].tasks[0].waiting, _STARTED_AT_ONCE):
        job = state.jobs[number]
        name = job.tasks[0].spec.nodes[member - 1]
        run = start.new_run(state, job, job.tasks[0], member, (Part(name, ()),))
        if name in state.nodes and not state.nodes[name].down:
            start.send_parts(state, run, run.parts)
            continue
        obit = Obit(
            EndKind.NODE_FAULT,
            ExitStatus.START_FAILED,
            because(ReasonKind.COMMAND_UNSENT, node=name),
        )
        obits.on_run_over(state, run, obit)
