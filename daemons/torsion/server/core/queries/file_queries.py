"""Decides who may ask a node about a user's files, and as whom the node then opens them."""

from msgspec.structs import replace

from torsion.model.cluster.node import Node
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.run import Part, Run
from torsion.protocol.capabilities import missing_capability
from torsion.protocol.client.file_queries import (
    MAX_FIND_CHARACTERS,
    MAX_READ_BYTES,
    FileQuestion,
    FindDirectory,
    ReadOutput,
)
from torsion.protocol.mom import FileQuery, StartRun
from torsion.server.core import access
from torsion.server.core.access import Requestor
from torsion.server.core.run.start import launch_of
from torsion.server.core.state import ServerState
from torsion.server.core.submit import submission

_LONGEST_PATH = 4096


def read_output(state: ServerState, requestor: Requestor, ticket: str, body: ReadOutput) -> str:
    """An operator reads with their own account, and so only what the file's mode allows them.

    Root may run anything as the owner, so it reads as the owner, and never as root.
    """
    job = access.find_job(state, requestor, body.job)
    requestor.require_control(job)
    if not 0 <= body.length <= MAX_READ_BYTES or len(body.find) > MAX_FIND_CHARACTERS:
        limits = f"read {MAX_READ_BYTES} bytes or find {MAX_FIND_CHARACTERS} characters"
        raise Refused(Code.BAD_VALUE, f"one request may {limits} at most")
    run = _last_run(state, job, body)
    node = state.nodes.get(run.parts[0].node)
    if not (node and _can_answer(state, node, body)):  # Any node can read a shared file.
        node = next((each for each in state.nodes.values() if _can_answer(state, each, body)), None)
        if node is None:
            raise _no_node()
        run = replace(run, parts=(replace(run.parts[0], node=node.name),))
    reader = job.owner if requestor.superuser or not requestor.identity.uid else requestor.identity
    start = StartRun(launch_of(state, job.for_run(run), run), spool="")
    state.order(node.name, FileQuery(ticket, reader, body, start))
    return node.name


def _last_run(state: ServerState, job: Job, body: ReadOutput) -> Run:
    member = body.job.member
    if not job.tasks or (member is None and len(job.members) > 1):
        raise Refused(Code.BAD_ARRAY, f"name one member of job {job.number}")
    if job.spec.interactive:
        raise Refused(Code.BAD_STATE, "an interactive job writes to its terminal, not to a file")
    member = job.members.first if member is None else member
    task = job.task_of(member)
    if member in task.idle or member in task.never_run:
        raise Refused(Code.BAD_STATE, "it has not run")
    run_id = RunId(job.number, task.id, member, task.next_attempt(member))
    known = state.runs.get(str(run_id)) or task.result
    return known or Run(run_id, (Part(body.node, (0,)),), job.started_at)


def find_directory(
    state: ServerState, requestor: Requestor, ticket: str, body: FindDirectory
) -> str:
    """Only someone who may submit a job may ask, since a job could find out the same."""
    owner = submission.owner_of(state, requestor, None)
    if not body.path.startswith("/") or "\0" in body.path or len(body.path) > _LONGEST_PATH:
        raise Refused(Code.BAD_VALUE, f"'{body.path[:80]}' is not an absolute path", "workdir")
    kinds: dict[tuple[str, ...], Node] = {}
    for node in state.nodes.values():
        if node.properties not in kinds and node.in_service and _can_answer(state, node, body):
            kinds[node.properties] = node
            if len(kinds) > body.kind:
                state.order(node.name, FileQuery(ticket, owner, body))
                return node.name
    raise _no_node()


def _can_answer(state: ServerState, node: Node, question: FileQuestion) -> bool:
    beat = state.soft_state.heartbeats.get(node.name)
    return not (node.down or beat is None or missing_capability(question, beat.capabilities))


def _no_node() -> Refused:
    cause = "no node is up whose pbs_mom can open files for a user"
    return Refused(Code.UNAVAILABLE, f"{cause}; `pbsnodes -ln` lists those that are down")
