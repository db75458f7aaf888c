"""Decides whether a dependency holds, from the state of the parent job that it names."""

import re
from functools import cache

from msgspec.structs import replace

from torsion.model.job.dependency import CORRESPONDING, SINGLETON, Dependency, DependencyDetail
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.server.core.depend.depend_text import COUNTED, LEAVING, describe
from torsion.server.core.depend.namesakes import Namesakes
from torsion.server.core.jobs import transitions
from torsion.server.core.state import ServerState


def judged(state: ServerState, job: Job, dependency: Dependency, parent: Job | None) -> Dependency:
    """Returns a dependency of `job` as it stands now. Without its parent, only time changes it."""
    if dependency.kind == SINGLETON:
        ahead = namesake_ahead(state, job) if dependency.job else 0
        return Dependency(SINGLETON, ahead, met=not ahead)
    if dependency.kind == CORRESPONDING:
        return _by_member(job, dependency, parent) if parent else dependency
    if dependency.detail.delay:
        return _with_delay(state, dependency, parent)
    if parent is None:
        return dependency
    held = holds(state, dependency, parent)
    return replace(dependency, met=held is True, broken=held is False)


def namesake_ahead(state: ServerState, job: Job) -> int:
    if state.index.namesakes is None:
        state.index.namesakes = Namesakes(state.jobs)
    return state.index.namesakes.ahead_of(job)


def _by_member(job: Job, dependency: Dependency, parent: Job) -> Dependency:
    """A member that has no counterpart in the parent waits for all of the parent to succeed."""
    own, theirs = job.members, parent.tasks[0]
    unsuccessful = theirs.failed | theirs.surely_deleted
    lost, done = own & unsuccessful, own & theirs.succeeded
    if unsuccessful:
        lost |= own - (own & parent.members)
    elif parent.ended:
        done = own
    pending = own - done - lost
    return replace(
        dependency,
        met=not (pending or lost),
        broken=bool(lost) and not pending,
        rare=DependencyDetail(pending=pending, lost=lost) if pending or lost else None,
    )


def _with_delay(state: ServerState, dependency: Dependency, parent: Job | None) -> Dependency:
    delay, due_at = dependency.detail.delay, dependency.detail.due_at
    held = holds(state, dependency, parent) if parent else dependency.met or bool(due_at) or None
    if held and parent and not (due_at or dependency.met):
        due_at = _start_of(state, dependency, parent) + delay
    met = bool(held) and due_at <= state.now
    detail = DependencyDetail(delay, due_at if held and not met else 0.0)
    return replace(dependency, met=met, broken=held is False, rare=detail)


def _start_of(state: ServerState, dependency: Dependency, parent: Job) -> float:
    """A job's row has only its first start, so that of a later member is taken to be now."""
    first_counts = dependency.member is None and dependency.kind != LEAVING
    known = parent.started_at if first_counts or not parent.has_members else 0.0
    return known or parent.ended_at or state.now


def holds(state: ServerState, dependency: Dependency, parent: Job) -> bool | None:
    """Returns None while it is undecided, and False if only a rerun of the parent could meet it."""
    reached = _reached(state, dependency, parent)
    return not reached if is_deadline(dependency.kind) else reached


def is_deadline(kind: str) -> bool:
    """`beforeokarray` and the other `before...array` kinds hold until the array gets that far."""
    return kind.startswith("before")


@cache
def event_of(kind: str) -> str:
    return re.sub("^(afterleaving|after|before|syncwith)|array$", "", kind) or "start"


def _reached(state: ServerState, dependency: Dependency, parent: Job) -> bool | None:
    """Whether enough of the parent's members did what is awaited; None while they still may."""
    event = event_of(dependency.kind)
    counted = dependency.kind in COUNTED
    if event == "notok" and not counted and dependency.member is None and not parent.ended:
        return None
    if parent.origin.may_grow and dependency.count is None and dependency.member is None:
        # The parent may be given more tasks, so only its end decides.
        if event != "start" and not parent.ended:
            return None
        if not parent.tasks:
            return event in ("notok", "any") if parent.ended else None
    total = succeeded = failed = deleted = 0
    for task in parent.tasks:
        sets = task.spec.members, task.succeeded, task.failed, task.surely_deleted
        sizes = [len(s) if dependency.member is None else int(dependency.member in s) for s in sets]
        total, succeeded = total + sizes[0], succeeded + sizes[1]
        failed, deleted = failed + sizes[2], deleted + sizes[3]
    open_ended = total - succeeded - failed - deleted
    if dependency.kind == LEAVING:
        return open_ended == _begun(state, parent, dependency.member) or None
    if event == "start":
        live = _begun(state, parent, dependency.member)
        last = parent.tasks[0].result
        deleted_running = deleted if last and last.began else 0
        done, open_ended = succeeded + failed + deleted_running + live, open_ended - live
    else:
        done = succeeded * (event != "notok") + (failed + deleted) * (event != "ok")
    # Taken as one job, an array has started or failed if any of its members has.
    wanted = dependency.count or (1 if event in ("start", "notok") and not counted else total)
    if done >= wanted:
        return True
    may_grow = parent.origin.may_grow and not parent.ended and dependency.member is None
    return None if may_grow or done + open_ended >= wanted else False


def _begun(state: ServerState, parent: Job, member: int | None) -> int:
    if member is None:
        return state.index.begun[parent.number]
    task = parent.task_of(member)
    run = state.runs.get(str(RunId(parent.number, task.id, member, task.next_attempt(member))))
    return int(run is not None and run.began)


def why_broken(state: ServerState, dependency: Dependency, parent: Job) -> Reason:
    if not parent.tasks:
        outcome = "was deleted"
    elif parent.has_members:
        outcome = f"has {transitions.summary(parent).figures['tally']}"
    elif parent.tasks[0].deleted:
        outcome = "was deleted"
    else:
        outcome = f"ended with exit status {parent.exit_status}"
    term = describe(dependency, state.suffix)
    return because(
        ReasonKind.DEPENDENCY_BROKEN, job=state.id_of(parent), term=term, outcome=outcome
    )
