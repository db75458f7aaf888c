"""Finds the reason that qstat shows as a job's comment. It is derived on demand, and not stored."""

from itertools import chain

from torsion.model.cluster.node import Node
from torsion.model.errors import listed
from torsion.model.job.dependency import SINGLETON, Dependency
from torsion.model.job.job import Job
from torsion.model.job.run import Run
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.server.core.depend import dependency_pages
from torsion.server.core.depend.depend_text import describe
from torsion.server.core.depend.dependency_rules import event_of, is_deadline
from torsion.server.core.jobs import transitions
from torsion.server.core.run import preemption
from torsion.server.core.run.parts import live_parts
from torsion.server.core.state import ServerState
from torsion.server.core.tasks import task_dependencies


def progress_of(state: ServerState, job: Job) -> Reason | None:
    """For an array or a composed job, says how many members are in each state and why some wait."""
    if job.ended:
        return job.reason
    summary = transitions.summary(job)
    if job.composed and job.stopped:
        return because(ReasonKind.ARRAY_WAITS, summary=summary, cause=job.stopped)
    idle = job.configuring or any(task.waiting or task.held for task in job.tasks)
    if not idle or job.from_clusrun or not (waits := why_waiting(state, job)):
        return summary
    if not any(t.running or t.held or t.succeeded or t.failed or t.deleted for t in job.tasks):
        return waits
    return because(ReasonKind.ARRAY_WAITS, summary=summary, cause=waits)


def why_waiting(
    state: ServerState, job: Job, member: int | None = None, task: Task | None = None
) -> Reason | None:
    """Says why that member or task waits, or by default the job's next one."""
    queue, soft_state = state.queues[job.queue], state.soft_state
    if job.configuring:
        return because(ReasonKind.CONFIGURING, job=job.number)
    if job.holds:
        return job.reason
    task = task or (_next_task(job) if member is None else job.task_of(member))
    gated = member in task.gated if member is not None else task.gated and not task.waiting
    if gated and not job.awaits_others:
        return _why_gated(state, job, task.gated.first if member is None else member)
    if not gated and (not task.waiting or (member is not None and member in task.held)):
        return because(ReasonKind.TASKS_HELD, job=state.id_of(job, member))
    if job.expected_dependencies:
        return because(ReasonKind.AWAITED, count=job.expected_dependencies)
    if job.awaits_others:
        return _why_dependent(state, job)
    if job.deferred:
        return because(ReasonKind.DEFERRED, at=job.spec.not_before, job=job.number)
    if task.blocked:
        return why_blocked(task, task_dependencies.unmet_names(job))
    if not queue.flag("started"):
        return because(ReasonKind.QUEUE_STOPPED, queue=queue.name)
    if queue.routes:
        return job.reason
    if not state.settings.flag("scheduling"):
        return because(ReasonKind.SCHEDULING_OFF)
    if not soft_state.scheduler_running(state.seconds_since_load):
        return because(ReasonKind.SCHEDULER_ABSENT, host=state.site.host)
    lined_up = task.lined_up and (not task.placeable if member is None else member in task.lined_up)
    if lined_up and not task.is_at_limit:
        return because(ReasonKind.LINED_UP)
    if (array := task.spec.array) and array.limit and not task.startable:
        return because(job.origin.member_limit_reason, limit=array.limit, job=job.number)
    alike = soft_state.waits_by_shape.get(job.shape + task.spec.shape)
    is_next = task is _next_task(job) and member in (None, next(iter(task.waiting)))
    reserved = soft_state.waits_by_job.get(job.number) if is_next else None
    return reserved or alike or because(ReasonKind.UNSEEN)


def _why_dependent(state: ServerState, job: Job) -> Reason:
    if broken := dependency_pages.first_broken(state, job):
        return _why_broken(state, job, broken)
    unmet = (each for each in dependency_pages.of(state, job) if each.holds_job and not each.broken)
    if (first := next(unmet, None)) is None:  # It was released while a query read Redis.
        return because(ReasonKind.UNSEEN)
    term, others = describe(first, state.suffix), dependency_pages.count_unmet(state, job) - 1
    if first.kind == SINGLETON and not others:
        return because(ReasonKind.DEPENDENCY_NAMESAKE, parent=first.job)
    if first.detail.due_at and not others:
        return because(ReasonKind.DEPENDENCY_DELAY, term=term, at=first.detail.due_at)
    more = f" {'or one of' if job.spec.any_dependency else 'and'} {others} more" if others else ""
    return because(ReasonKind.DEPENDENCY, term=term, more=more)


def _why_broken(state: ServerState, job: Job, broken: Dependency) -> Reason:
    term = describe(broken, state.suffix)
    if event_of(broken.kind) == "notok" or is_deadline(broken.kind):
        return because(ReasonKind.DEPENDENCY_NEVER, term=term, job=job.number)
    return because(ReasonKind.DEPENDENCY_AWAITS_RERUN, term=term, parent=broken.job, job=job.number)


def _why_gated(state: ServerState, job: Job, member: int) -> Reason:
    own = list(dependency_pages.of(state, job))
    if lost := next((each for each in own if member in each.detail.lost), None):
        return _why_broken(state, job, lost)
    if (first := next((each for each in own if member in each.detail.pending), None)) is None:
        return because(ReasonKind.UNSEEN)  # as in `_why_dependent`
    term = describe(first, state.suffix)
    return because(ReasonKind.DEPENDENCY_COUNTERPART, term=term, parent=first.job)


def why_deleted(state: ServerState, job: Job, member: int) -> Reason:
    """Says why a member of an array or a composed job was deleted before it ran."""
    task = job.task_of(member)
    if task.reason and (job.composed or task.reason.kind == ReasonKind.LOST_WITH_STORE):
        return task.reason
    if member in task.abandoned:
        causes = (
            each
            for each in dependency_pages.of(state, job)
            if member in each.detail.lost or (each.broken and each.holds_job)
        )
        if cause := next(causes, None):
            return because(ReasonKind.TASK_ABANDONED, term=describe(cause, state.suffix))
    return because(ReasonKind.TASK_DELETED)


def _next_task(job: Job) -> Task:
    if len(job.tasks) == 1:
        return job.tasks[0]
    unblocked = (task for task in job.tasks if task.idle and not task.blocked)
    blocked = (task for task in job.tasks if task.idle)
    return next(
        chain((task for task in job.tasks if task.startable), unblocked, blocked, job.tasks)
    )


def why_blocked(task: Task, unmet: dict[str, str]) -> Reason:
    names = listed((unmet[name] for name in task.spec.depends_on if name in unmet), 5)
    return because(ReasonKind.TASK_BLOCKED, task=task.spec.name or task.id, names=names)


def why_running(state: ServerState, run: Run) -> Reason:
    for part in live_parts(run):
        node = state.nodes[part.node]
        if node.down:
            since = state.soft_state.down_steady.get(node.name, state.seconds_since_load)
            left = (state.settings.number("node_grace_period") or 0) - (
                state.seconds_since_load - since
            )
            fate = "is requeued" if state.jobs[run.id.job].spec.rerunnable else "ends"
            if run.stop:
                return because(
                    ReasonKind.STOP_PENDING,
                    cause=run.stop.reason,
                    node=node.name,
                    at=state.now + left,
                )
            return because(ReasonKind.NODE_DOWN, node=node.name, fate=fate, at=state.now + left)
    if preempted := preemption.comment_of(run):
        return preempted
    if run.stop:
        return because(ReasonKind.STOPPING, cause=run.stop.reason, grace=run.stop.grace)
    if run.suspended:
        return because(ReasonKind.SUSPENDED, job=state.id_of(state.jobs[run.id.job], run.id.member))
    return because(ReasonKind.STARTED, at=run.started_at)


def why_out(node: Node) -> Reason | None:
    if node.down:
        return node.down_reason or because(ReasonKind.NEVER_REPORTED)
    return node.fault
