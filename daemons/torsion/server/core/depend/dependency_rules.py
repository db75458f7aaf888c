"""Decides whether a dependency holds, from the state of the parent job that it names."""

import re
from functools import cache

from torsion.model.job.dependency import Dependency
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.server.core.depend.depend_text import COUNTED, describe
from torsion.server.core.jobs import transitions
from torsion.server.core.state import ServerState


def holds(state: ServerState, dependency: Dependency, parent: Job) -> bool | None:
    """Returns None while it is undecided, and False if only a rerun of the parent could meet it."""
    reached = _reached(state, dependency, parent)
    return not reached if is_deadline(dependency.kind) else reached


def is_deadline(kind: str) -> bool:
    """`beforeokarray` and the other `before...array` kinds hold until the array gets that far."""
    return kind.startswith("before")


@cache
def event_of(kind: str) -> str:
    return re.sub("^(after|before|syncwith)|array$", "", kind) or "start"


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
        sets = task.spec.members, task.succeeded, task.failed, task.deleted
        sizes = [len(s) if dependency.member is None else int(dependency.member in s) for s in sets]
        total, succeeded = total + sizes[0], succeeded + sizes[1]
        failed, deleted = failed + sizes[2], deleted + sizes[3]
    open_ended = total - succeeded - failed - deleted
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
