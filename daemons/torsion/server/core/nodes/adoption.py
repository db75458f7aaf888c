"""Adopts the runs that nodes still have after the store has gone back to before their start.

The node gives the run's Launch, from which `remade_jobs` makes its job if the store lacks that too.
What cannot be adopted is left to run, as `restore` describes.
"""

from msgspec.structs import replace

from torsion.model.cluster.node import Node
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.run import PartState
from torsion.model.job.states import MemberEvent, move_members
from torsion.protocol.mom import Launch
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.nodes import remade_jobs, restore
from torsion.server.core.run import start
from torsion.server.core.state import ServerState


def adopt(state: ServerState, node: Node, launch: Launch) -> None:
    """Only the node that runs the script speaks for a run."""
    run = launch.run
    if restore.ADOPTING not in state.counters or run.parts[0].node != node.name or run.series:
        return
    if run.key in state.runs or not restore.started_since_backup(state, run.id):
        return
    # A run from before may hold the slots until it is found to be gone. The node repeats this.
    for part in run.parts:
        load = state.load(part.node)
        if part.node not in state.nodes or load.slots & {*part.slots} or load.gpus & {*part.gpus}:
            return
    job = state.jobs.get(run.id.job)
    if job and run.id.task <= len(job.tasks) and not remade_jobs.is_remade(job.task(run.id.task)):
        job = _with_member_waiting(job, run.id)
    else:
        job = remade_jobs.with_member(state, launch)
    if not job:
        return
    task = job.task(run.id.task)
    while task.next_attempt(run.id.member) < run.id.attempt:
        task = transitions.with_attempt(task, task.waiting.only(run.id.member))
    if not job.has_members:  # An array's other members may have run, so it stays held.
        job = replace(job, holds="", server_hold="", restored=None, reason=None)
    parts = tuple(replace(part, state=PartState.UP) for part in run.parts)
    adopted = start.new_run(state, job, task, run.id.member, parts)
    state.put(replace(adopted, started_at=run.started_at, began=True))
    text = f"Job adopted on {node.name}, where it started before the store went back"
    job_records.trace(state, job, text, run.id.member)


def _with_member_waiting(job: Job, run: RunId) -> Job | None:
    task = job.task(run.task)
    if held := task.held & task.spec.members.only(run.member):
        task = move_members(task, MemberEvent.RELEASE, held, gated=task.gated - held)
    return transitions.with_task(job, task) if run.member in task.placeable else None
