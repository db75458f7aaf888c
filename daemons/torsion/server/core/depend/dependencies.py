"""Handles `-W depend`: stores dependencies, and settles them as parents start, end and rerun."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, takewhile

from msgspec.structs import replace

from torsion.model.errors import Refused
from torsion.model.job.dependency import DEPENDENCIES_PER_PAGE, Dependency
from torsion.model.job.ids import JobRef
from torsion.model.job.job import Job
from torsion.server.core import guard
from torsion.server.core.access import Requestor, find_job
from torsion.server.core.depend import depend_text, dependency_pages
from torsion.server.core.depend.depend_text import AFTER, AWAITING, BEFORE, describe, refusal
from torsion.server.core.depend.dependants import ParentStatus, Waiter
from torsion.server.core.depend.dependency_rules import event_of, holds, is_deadline, why_broken
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.run import start
from torsion.server.core.state import ServerState
from torsion.server.core.submit import quota

_SETTLED_AT_ONCE = 200
_MOST_SHOWN = 100  # of the jobs that wait for one, and of those that an array's member waits for
_REVIEWING = "checking a job's dependencies"
_NOTIFYING = "telling a job's dependants"


def declare(state: ServerState, requestor: Requestor, job: Job, text: str) -> None:
    """Saves the job with these dependencies in place of its own, and settles what can be."""
    own, expected_dependencies, parents = [], 0, {}
    for kind, name in depend_text.terms(text):
        if kind in AWAITING:
            if not re.fullmatch("[0-9]{1,6}", name):
                raise refusal(f"{kind}:{name[:40]} needs a count of jobs")
            expected_dependencies = int(name)
            continue
        ref, count = depend_text.reference(name)
        other = _find(state, requestor, ref)
        if count is not None and not 0 < count <= len(other.members):
            raise refusal(f"{name} counts more tasks than the array has, or none")
        if kind in BEFORE:
            reverse = Dependency(kind.replace("before", "after"), job.number, array=bool(job.array))
            _join(state, requestor, other, kind, reverse)
            continue
        if kind == "syncwith":
            _join(state, requestor, other, kind, None)
        indexed = bool(other.array) or ref.member is not None
        own.append(
            _judged(state, Dependency(kind, other.number, ref.member, count, indexed), other)
        )
        parents[other.number] = other
    job = dependency_pages.save_all(
        state, replace(state.jobs[job.number], expected_dependencies=expected_dependencies), own
    )
    _require_no_circle(state, job)
    transitions.notify_dependants(state, job)
    for number in sorted({each.job for each in own if event_of(each.kind) == "start"}):
        start.request_start_reports(state, parents[number])
    if broken := dependency_pages.first_broken(state, job):
        _on_broken(state, job, broken, parents[broken.job])
    elif own and not job.awaits_others:
        job_records.trace(state, job, "its dependencies are met")


def _find(state: ServerState, requestor: Requestor, ref: JobRef) -> Job:
    try:
        return find_job(state, requestor, ref)
    except Refused:
        gone = ref.number < state.next_job_number
        why = "is not known here, or has left the history" if gone else "was never submitted"
        raise refusal(f"job {ref.full(state.suffix)} {why}, so the wait could never end") from None


def _join(
    state: ServerState, requestor: Requestor, other: Job, kind: str, wait: Dependency | None
) -> None:
    requestor.require_control(other)
    if not other.expected_dependencies or other.ended:
        needed = "synccount" if wait is None else "on"
        raise refusal(f"{kind}:{other.number} needs that job to be waiting with {needed}:COUNT")
    if wait:
        other = dependency_pages.save_one(state, other, dependency_pages.count(state, other), wait)
    transitions.save(state, replace(other, expected_dependencies=other.expected_dependencies - 1))
    quota.charge(state, other.number, {})


def _require_no_circle(state: ServerState, job: Job) -> None:
    """A circle shows in either direction, so the shorter of the two searches is enough."""

    def parents(number: int) -> Iterable[int]:
        child = state.jobs.get(number)
        own = dependency_pages.of(state, child) if child and not child.ended else ()
        return (each.job for each in own if not each.met)

    def children(number: int) -> Iterable[int]:
        groups = state.index.dependants.groups(number)
        return (each.job for status, alike in groups if not status.met for each in alike)

    searches = zip(_reachable(job.number, parents), _reachable(job.number, children), strict=False)
    if any(job.number in found for found in searches):
        raise refusal("these dependencies form a circle, so none of its jobs could ever start")


def _reachable(first: int, neighbours: Callable[[int], Iterable[int]]) -> Iterator[int]:
    seen, frontier = set(), [first]
    for number in frontier:
        for other in neighbours(number):
            yield other
            if other not in seen:
                seen.add(other)
                frontier.append(other)


def _judged(state: ServerState, dependency: Dependency, parent: Job) -> Dependency:
    held = holds(state, dependency, parent)
    return replace(dependency, met=held is True, broken=held is False)


def _on_broken(state: ServerState, job: Job, dependency: Dependency, parent: Job) -> None:
    if job.configuring or any(task.idle for task in job.tasks):
        transitions.abort(state, job, why_broken(state, dependency, parent))


def settle(state: ServerState) -> bool:
    """Checks the dependants of jobs that started or ended. Returns whether more are left."""
    unsettled, budget = state.index.unsettled, _SETTLED_AT_ONCE
    while unsettled and budget > 0:
        number, members = next(iter(unsettled.items()))
        member = members.pop()
        if not members:
            del unsettled[number]
        due: list[Waiter] = []
        find = partial(_find_outdated, state, number, member, budget, due)
        guard.attempt(state, _NOTIFYING, number, find, partial(_notify_again, state, number))
        if len(due) == budget:
            unsettled.setdefault(number, set()).add(member)
        for waiter in due:
            review = partial(_review, state, waiter.job, waiter.position)
            guard.attempt(
                state, _REVIEWING, waiter.job, review, partial(_review_all, state, waiter.job)
            )
        budget -= max(1, len(due))
    return bool(unsettled)


def _find_outdated(
    state: ServerState, number: int, member: int | None, most: int, found: list[Waiter]
) -> None:
    """In a group, either all dependencies change, or those with the lowest or highest counts."""

    def is_outdated(waiter: Waiter) -> bool:
        dependency = dependency_pages.at(state, state.jobs[waiter.job], waiter.position)
        return _judged(state, dependency, state.jobs[number]) != dependency

    waiters = state.index.dependants.by_parent.get(number, {}).get(member, {})
    for status, alike in waiters.items() if number in state.jobs else ():
        orders = (iter(alike), reversed(alike)) if status.counted else (iter(alike),)
        for order in orders if _is_open(status) else ():
            usable = (each for each in order if not guard.is_set_aside(state, _REVIEWING, each.job))
            found += islice(takewhile(is_outdated, usable), most - len(found))


def _notify_again(state: ServerState, number: int) -> None:
    for member in state.index.dependants.by_parent.get(number, ()):
        _find_outdated(state, number, member, 1, [])  # which raises for as long as the bug lasts
    if number in state.jobs:
        transitions.notify_dependants(state, state.jobs[number])


def _is_open(dependency: Dependency | ParentStatus) -> bool:
    """Whether anything but a rerun of its parent can change it."""
    return not dependency.broken and (not dependency.met or is_deadline(dependency.kind))


def _review(state: ServerState, number: int, position: int) -> None:
    job = state.jobs[number]
    before = dependency_pages.at(state, job, position)
    parent = state.jobs.get(before.job)
    if job.ended or parent is None or not _is_open(before):
        return
    if (after := _judged(state, before, parent)) != before:
        job = dependency_pages.save_one(state, job, position, after)
        if after.broken:
            _on_broken(state, job, after, parent)
        elif not job.awaits_others:
            job_records.trace(state, job, "its dependencies are met")


def _review_all(state: ServerState, number: int) -> None:
    for position in range(
        dependency_pages.count(state, job) if (job := state.jobs.get(number)) else 0
    ):
        _review(state, number, position)


def is_awaited(state: ServerState, number: int) -> bool:
    """Whether a job that has ended must stay in memory, for dependants that are not yet settled."""
    groups = state.index.dependants.groups(number)
    return number in state.index.unsettled or any(not (s.met or s.broken) for s, _ in groups)


def on_rerun(state: ServerState, job: Job) -> None:
    """Makes a job's dependants wait again. Call it once the reopened job has been saved."""
    groups = state.index.dependants.groups(job.number)
    for waiter in [each for _, alike in groups for each in alike]:
        child = state.jobs[waiter.job]
        before = dependency_pages.at(state, child, waiter.position)
        if (after := _judged(state, before, job)) != before and not after.broken:
            dependency_pages.save_one(state, child, waiter.position, after)
    _require_no_circle(state, state.jobs[job.number])


def renewed(state: ServerState, requestor: Requestor, job: Job) -> list[Dependency]:
    """Returns the dependencies of a job that is to run again, judged by its parents' states now.

    One that is broken does not end the job, since its parent may be the next to be requeued.
    """
    dependencies = []
    for before in dependency_pages.of(state, job):
        parent = state.jobs.get(before.job) or requestor.prefetched.jobs.get(before.job)
        if parent is None and not before.met:
            raise refusal(
                f"its dependency {describe(before, state.suffix)} is unmet, and that job has left "
                "the history; submit the job anew"
            )
        after = _judged(state, before, parent) if parent else before
        has_started = before.met and event_of(before.kind) == "start" and before.kind in AFTER
        dependencies.append(before if has_started and after.broken else after)
        if parent and not after.met and event_of(after.kind) == "start":
            start.request_start_reports(state, parent)
    return dependencies


def on_loaded(state: ServerState, job: Job) -> None:
    """An earlier release keeps all of a job's dependencies in its row, and ignores pages."""
    if not dependency_pages.is_paged(job):
        dependency_pages.drop_pages(state, job.number)
    if len(job.dependencies) > DEPENDENCIES_PER_PAGE:
        dependency_pages.save_all(state, job, job.dependencies)


def depend_attribute(state: ServerState, job: Job, member: int | None = None) -> str:
    """For qstat -f: what the job still waits for, and the first of the jobs that wait for it."""
    unmet = (each for each in dependency_pages.of(state, job) if not each.met)
    most = dependency_pages.count_unmet(state, job)
    terms = [f"on:{job.expected_dependencies}"] if job.expected_dependencies else []
    for each in islice(unmet, most if member is None else min(most, _MOST_SHOWN)):
        terms.append(describe(each, state.suffix))
    waiting = (
        (waiter.job, status.kind)
        for status, alike in islice(state.index.dependants.groups(job.number), 10 * _MOST_SHOWN)
        if not status.met and status.kind in AFTER
        for waiter in alike
    )
    for number, kind in sorted(islice(waiting, _MOST_SHOWN)):
        terms.append(f"{kind.replace('after', 'before')}:{state.id_of(state.jobs[number])}")
    return depend_text.joined(terms)
