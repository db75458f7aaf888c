"""Adopts the runs that nodes still have after the store has gone back to before their start.

The node gives the run's Launch, from which its job is made again if the store lacks that too. What
cannot be adopted is left to run, as `restore` describes.
"""

from msgspec.structs import replace

from torsion.model.cluster.node import Node
from torsion.model.job.job import Job
from torsion.model.job.run import PartState
from torsion.model.job.task import Task
from torsion.protocol.mom import Launch
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.nodes import restore
from torsion.server.core.run import start
from torsion.server.core.state import ServerState
from torsion.server.core.submit import submission


def adopt(state: ServerState, node: Node, launch: Launch) -> None:
    """Only the node that runs the script speaks for a run."""
    run = launch.run
    if restore.ADOPTING not in state.counters or run.parts[0].node != node.name:
        return
    if run.key in state.runs or not restore.started_since_backup(state, run.id):
        return
    # A run from before may hold the slots until it is found to be gone. The node repeats this.
    for part in run.parts:
        load = state.load(part.node)
        if part.node not in state.nodes or load.slots & {*part.slots} or load.gpus & {*part.gpus}:
            return
    job = state.jobs.get(run.id.job) or _made_again(state, launch)
    if (
        not job
        or run.id.task > len(job.tasks)
        or run.id.member not in job.task(run.id.task).waiting
    ):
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


def _made_again(state: ServerState, launch: Launch) -> Job | None:
    """Only a plain job, and one that cannot run again, since its script is lost."""
    number, task = launch.run.id.job, launch.task
    skipped = any(first <= number < following for first, following in state.settings.skipped)
    if task.array or task.definition or launch.queue not in state.queues or not skipped:
        return None
    if launch.run.id.member not in task.members or launch.run.id.task != 1:
        return None
    at = launch.run.started_at
    job = Job(
        number=number,
        owner=launch.owner,
        submit_host=launch.submit_host,
        queue=launch.queue,
        spec=replace(launch.spec, rerunnable=False),
        tasks=(Task(replace(task, script=""), waiting=task.members),),
        environment=submission.retain_environment(state, {}),
        created_at=at,
        modified_at=state.now,
        queued_at=at,
        rank=number,
        started_at=at,
    )
    return transitions.with_shape(job)
