"""Handles `-W depend`: stores dependencies, and settles them as parents start, end and rerun."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, takewhile

from msgspec.structs import replace

from torsion.model.errors import Refused
from torsion.model.job.dependency import (
    CORRESPONDING,
    DEPENDENCIES_PER_PAGE,
    SINGLETON,
    Dependency,
    DependencyDetail,
)
from torsion.model.job.ids import JobRef
from torsion.model.job.job import Job
from torsion.model.job.ranges import Ranges
from torsion.server.core import guard
from torsion.server.core.access import Requestor, find_job
from torsion.server.core.depend import depend_text, dependency_pages, gates, revival
from torsion.server.core.depend.depend_text import AFTER, AWAITING, BEFORE, describe, refusal
from torsion.server.core.depend.dependants import ParentStatus, Waiter
from torsion.server.core.depend.dependency_rules import event_of, is_deadline, judged, why_broken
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
    for kind, term in depend_text.terms(text):
        if kind in AWAITING:
            if not re.fullmatch("[0-9]{1,6}", term):
                raise refusal(f"{kind}:{term[:40]} needs a count of jobs")
            expected_dependencies = int(term)
            continue
        if kind == SINGLETON:
            own.append(judged(state, job, Dependency(SINGLETON, job.number), None))
            continue
        name, delay = depend_text.without_delay(kind, term)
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
        if kind == CORRESPONDING and not (job.array and other.array and ref.member is None):
            kind = "afterok"  # No member has a counterpart, so each waits for all that is named.
        if kind == CORRESPONDING and count:
            raise refusal(f"aftercorr:{name} cannot count tasks; use afterokarray for that")
        indexed = bool(other.array) or ref.member is not None
        detail = DependencyDetail(delay) if delay else None
        dependency = Dependency(kind, other.number, ref.member, count, indexed, rare=detail)
        own.append(judged(state, job, dependency, other))
        parents[other.number] = other
    if job.spec.any_dependency and len(own) > 1 and any(e.kind == CORRESPONDING for e in own):
        raise refusal("aftercorr cannot be one of several alternatives; make it a condition")
    job = replace(state.jobs[job.number], expected_dependencies=expected_dependencies)
    job = dependency_pages.save_all(state, gates.with_gates(job, own), own)
    _require_no_circle(state, job)
    transitions.notify_dependants(state, job)
    for number in sorted({each.job for each in own if event_of(each.kind) == "start"}):
        start.request_start_reports(state, parents[number])
    if broken := dependency_pages.first_broken(state, job):
        _on_broken(state, job, broken, parents[broken.job])
    elif own and not (job.awaits_others or any(task.gated for task in job.tasks)):
        job_records.trace(state, job, "its dependencies are met")
    for each in own:
        if each.detail.lost:
            _on_lost(state, state.jobs[job.number], each, each.detail.lost, parents[each.job])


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


def _on_broken(state: ServerState, job: Job, dependency: Dependency, parent: Job) -> None:
    if job.spec.outlives_broken_dependency:
        term = describe(dependency, state.suffix)
        job_records.trace(state, job, f"its dependency {term} can no longer hold")
    elif job.configuring or any(task.idle for task in job.tasks):
        job = revival.with_abandoned(job, None)
        transitions.abort(state, job, why_broken(state, dependency, parent))


def _on_lost(
    state: ServerState, job: Job, dependency: Dependency, lost: Ranges, parent: Job
) -> None:
    """Ends the members of an array whose counterparts did not succeed. The others go on."""
    if (gone := job.tasks[0].idle & lost) and not job.spec.outlives_broken_dependency:
        term = describe(dependency, state.suffix)
        which = "Task" if len(gone) == 1 else f"Tasks {transitions.abridged(gone)}"
        text = f"{which} deleted as result of the dependency {term}"
        job_records.trace(state, job, text, gone.first if len(gone) == 1 else None)
        job, reason = revival.with_abandoned(job, gone), why_broken(state, dependency, parent)
        transitions.cancel_waiting(state, job, gone, reason, aborted=True)


def settle(state: ServerState) -> bool:
    """Checks the dependants of jobs that started or ended. Returns whether more are left."""
    unsettled, budget = state.index.unsettled, _SETTLED_AT_ONCE
    if state.index.dependants.delays:
        ended = takewhile(lambda each: each[0] <= state.now, state.index.dependants.delays)
        usable = (each for _, each in ended if not guard.is_set_aside(state, _REVIEWING, each.job))
        _review_each(state, list(islice(usable, budget)))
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
        _review_each(state, due)
        budget -= max(1, len(due))
    return bool(unsettled)


def _review_each(state: ServerState, waiters: list[Waiter]) -> None:
    for number, position in ((waiter.job, waiter.position) for waiter in waiters):
        review = partial(_review, state, number, position)
        guard.attempt(state, _REVIEWING, number, review, partial(_review_all, state, number))


def _find_outdated(
    state: ServerState, number: int, member: int | None, most: int, found: list[Waiter]
) -> None:
    """In a group, either all dependencies change, or those with the lowest or highest counts.

    Only aftercorr and singleton also depend on the job that has them, so each of those is checked.
    """

    def is_outdated(waiter: Waiter) -> bool:
        job = state.jobs[waiter.job]
        dependency = dependency_pages.at(state, job, waiter.position)
        return judged(state, job, dependency, state.jobs[number]) != dependency

    waiters = state.index.dependants.by_parent.get(number, {}).get(member, {})
    for status, alike in waiters.items() if number in state.jobs else ():
        orders = (iter(alike), reversed(alike)) if status.counted else (iter(alike),)
        choose = filter if status.kind in (CORRESPONDING, SINGLETON) else takewhile
        for order in orders if _is_open(status) and not status.timed else ():
            usable = (each for each in order if not guard.is_set_aside(state, _REVIEWING, each.job))
            found += islice(choose(is_outdated, usable), most - len(found))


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
    if job.ended or not _is_open(before):
        return
    parent = state.jobs.get(before.job)
    if (after := judged(state, job, before, parent)) != before:
        _change(state, job, position, after, parent)


def _change(
    state: ServerState, job: Job, position: int, after: Dependency, parent: Job | None
) -> None:
    before, was_held = dependency_pages.at(state, job, position), job.awaits_others
    job = dependency_pages.save_one(state, job, position, after)
    if parent and after.kind == CORRESPONDING:
        job = transitions.save(state, gates.with_gates(job, dependency_pages.of(state, job)))
        _on_lost(state, job, after, after.detail.lost - before.detail.lost, parent)
    elif parent and after.broken:
        if not job.spec.any_dependency or dependency_pages.first_broken(state, job):
            _on_broken(state, job, after, parent)
    elif was_held and not job.awaits_others:
        job_records.trace(state, job, "its dependencies are met")


def _review_all(state: ServerState, number: int) -> None:
    for position in range(
        dependency_pages.count(state, job) if (job := state.jobs.get(number)) else 0
    ):
        _review(state, number, position)


def is_awaited(state: ServerState, number: int) -> bool:
    """Whether a job that has ended must stay in memory, for dependants that are not yet settled."""
    groups = state.index.dependants.groups(number)
    undecided = any(not (each.met or each.broken or each.timed) for each, _ in groups)
    return undecided or number in state.index.unsettled


def on_rerun(state: ServerState, job: Job) -> None:
    """Makes a job's dependants wait again. Call it once the reopened job has been saved."""
    groups = state.index.dependants.groups(job.number)
    for waiter in [each for _, alike in groups for each in alike]:
        child = state.jobs[waiter.job]
        before = dependency_pages.at(state, child, waiter.position)
        after = judged(state, child, before, job)
        if after != before and not (child.ended or after.broken):
            _change(state, child, waiter.position, after, job)
    if state.index.namesakes and (later := state.jobs.get(state.index.namesakes.behind(job))):
        for position, each in enumerate(list(dependency_pages.of(state, later))):
            if each.kind == SINGLETON and not later.running:
                _change(state, later, position, Dependency(SINGLETON, job.number), job)
                break
    _require_no_circle(state, state.jobs[job.number])


def on_renamed(state: ServerState, job: Job) -> None:
    """A singleton goes by names, so both this job and those behind it look again."""
    _review_all(state, job.number)
    transitions.notify_dependants(state, job)


def renewed(state: ServerState, requestor: Requestor, job: Job) -> list[Dependency]:
    """Returns the dependencies of a job that is to run again, judged by its parents' states now.

    One that is broken does not end the job, since its parent may be the next to be requeued.
    """
    dependencies = []
    for before in dependency_pages.of(state, job):
        if before.kind == SINGLETON:
            dependencies.append(judged(state, job, Dependency(SINGLETON, job.number), None))
            continue
        parent = state.jobs.get(before.job) or requestor.prefetched.jobs.get(before.job)
        if parent is None and not before.met and job.spec.any_dependency:
            dependencies.append(replace(before, broken=True, rare=None))
            continue
        if parent is None and not before.met:
            raise refusal(
                f"its dependency {describe(before, state.suffix)} is unmet, and that job has left "
                "the history; submit the job anew"
            )
        after = judged(state, job, before, parent)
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
    satisfied = job.spec.any_dependency and not job.awaits_others
    unmet = (each for each in dependency_pages.of(state, job) if not (satisfied or each.met))
    gated = any(task.gated for task in job.tasks)
    most = (dependency_pages.count if gated else dependency_pages.count_unmet)(state, job)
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
