"""`-W depend`: reading it, and settling it as the jobs that it names start and end."""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.ids import JobRef
from torsion.model.jobs import Dependency, Job
from torsion.model.reasons import Reason, because
from torsion.model.specs import MAX_DEPENDENCIES
from torsion.server.core import notices, progress, runs
from torsion.server.core.access import Asker, find_job
from torsion.server.core.state import ServerState

_EVENTS = ("start", "ok", "notok", "any")
_AFTER = ("after", "afterok", "afternotok", "afterany")
_BEFORE = ("before", "beforeok", "beforenotok", "beforeany")
_COUNTED = tuple(f"{side}{event}array" for side in ("after", "before") for event in _EVENTS)
_AWAITING = ("on", "synccount")
KINDS = (*_AFTER, *_BEFORE, *_COUNTED, *_AWAITING, "syncwith")
_SETTLED_AT_ONCE = 200
_LONGEST_TEXT = 100 * MAX_DEPENDENCIES


def _refusal(detail: str) -> Refused:
    return Refused(Code.BAD_DEPENDENCY, detail)


def _terms(text: str) -> Iterator[tuple[str, str]]:
    """Each (kind, job or count). `afterok:1,2` is read as `afterok:1:2`."""
    kind = ""
    for clause in filter(None, map(str.strip, text.split(","))):
        names = [word.strip() for word in clause.split(":")]
        if not (kind and names[0][:1].isdigit()):
            kind = names.pop(0).lower()
        if kind not in KINDS:
            raise _refusal(f"'{kind[:40]}' is not a type of dependency{did_you_mean(kind, KINDS)}")
        if not any(names):
            raise _refusal(f"depend={kind} names no job; is a shell variable empty?")
        yield from ((kind, name) for name in names if name)


def _reference(name: str) -> tuple[JobRef, int | None]:
    """`7[][5].head` is five members of the array 7."""
    counted = re.fullmatch(r"(.*\[\][^[]*)\[([0-9]{1,9})\](.*)", name)
    try:
        ref = JobRef.parse(counted[1] + counted[3] if counted else name)
    except ValueError:
        raise _refusal(f"'{name[:80]}' in depend is not a job id") from None
    return ref, int(counted[2]) if counted else None


def named_jobs(text: str) -> list[int]:
    """The numbers that the shell should look for in the history."""
    found = re.finditer(r"[:,]\s*([0-9]{1,15})", text[:_LONGEST_TEXT])
    return [int(each[1]) for each in islice(found, MAX_DEPENDENCIES)]


def declare(state: ServerState, asker: Asker, job: Job, text: str) -> None:
    """Saves the job with these dependencies in place of its own, and settles what can be."""
    too_long = len(text) > _LONGEST_TEXT or text.count(":") + text.count(",") > 2 * MAX_DEPENDENCIES
    terms = [] if too_long else list(_terms(text))
    if too_long or len(terms) > MAX_DEPENDENCIES:
        advice = "make those jobs one array, or wait for them in groups"
        raise _refusal(f"depend is over the limit of {MAX_DEPENDENCIES} jobs; {advice}")
    own, awaited, parents = [], 0, {}
    for kind, name in terms:
        if kind in _AWAITING:
            if not re.fullmatch("[0-9]{1,6}", name):
                raise _refusal(f"{kind}:{name[:40]} needs a count of jobs")
            awaited = int(name)
            continue
        ref, count = _reference(name)
        other = _find(state, asker, ref)
        if count is not None and not 0 < count <= len(other.members):
            raise _refusal(f"{name} counts more tasks than the array has, or none")
        if kind in _BEFORE:
            reverse = Dependency(kind.replace("before", "after"), job.number, array=bool(job.array))
            _join(state, asker, other, kind, reverse)
            continue
        if kind == "syncwith":
            _join(state, asker, other, kind, None)
        indexed = bool(other.array) or ref.member is not None
        own.append(Dependency(kind, other.number, ref.member, count, indexed))
        parents[other.number] = other
    job = progress.save(state, replace(job, dependencies=tuple(own), awaited=awaited))
    if job.number in state.index.dependants and _waits_for_itself(state, job):
        raise _refusal("these dependencies form a circle, so none of its jobs could ever start")
    for number in sorted({each.job for each in own if _event(each) == "start"}):
        runs.ask_for_starts(state, parents[number])
    _review(state, job, parents)


def _find(state: ServerState, asker: Asker, ref: JobRef) -> Job:
    try:
        return find_job(state, asker, ref)
    except Refused:
        gone = ref.number < state.next_job_number
        why = "is not known here, or has left the history" if gone else "was never submitted"
        raise _refusal(f"job {ref.full(state.suffix)} {why}, so the wait could never end") from None


def _join(state: ServerState, asker: Asker, other: Job, kind: str, wait: Dependency | None) -> None:
    asker.require_control(other)
    if not other.awaited or other.ended:
        needed = "synccount" if wait is None else "on"
        raise _refusal(f"{kind}:{other.number} needs that job to be waiting with {needed}:COUNT")
    dependencies = (*other.dependencies, wait) if wait else other.dependencies
    progress.save(state, replace(other, awaited=other.awaited - 1, dependencies=dependencies))


def _waits_for_itself(state: ServerState, job: Job) -> bool:
    seen, frontier = set(), [job]
    for each in frontier:
        for dependency in each.dependencies:
            if dependency.job == job.number:
                return True
            if not dependency.met and dependency.job not in seen and dependency.job in state.jobs:
                seen.add(dependency.job)
                frontier.append(state.jobs[dependency.job])
    return False


def settle(state: ServerState) -> None:
    """Passes news on to dependants. A long chain continues in the next call."""
    unsettled, budget = state.index.unsettled, _SETTLED_AT_ONCE
    while unsettled and budget > 0:
        number = next(iter(unsettled))
        del unsettled[number]
        for child in sorted(state.index.dependants.get(number, ())) if number in state.jobs else ():
            _review(state, state.jobs[child], {number: state.jobs[number]})
            budget -= 1


def _review(state: ServerState, job: Job, parents: dict[int, Job]) -> None:
    reviewed = []
    for dependency in job.dependencies:
        parent = parents.get(dependency.job)
        deadline = dependency.kind.startswith("before")
        if parent and (deadline or not dependency.met):
            reached = _reached(state, dependency, parent)
            holds = not reached if deadline else reached
            if holds is False and (job.configuring or any(task.idle for task in job.tasks)):
                progress.abort(state, job, _broken(state, dependency, parent))
                return
            dependency = replace(dependency, met=bool(holds))
        reviewed.append(dependency)
    if tuple(reviewed) != job.dependencies:
        job = progress.save(state, replace(job, dependencies=tuple(reviewed)))
        if not job.awaits_others:
            notices.trace(state, job, "its dependencies are met")


def _event(dependency: Dependency) -> str:
    return re.sub("^(after|before|syncwith)|array$", "", dependency.kind) or "start"


def _reached(state: ServerState, dependency: Dependency, parent: Job) -> bool | None:
    """Whether enough of the parent's members did what is awaited; None while they still may."""
    event = _event(dependency)
    counted = dependency.kind in _COUNTED
    if event == "notok" and not counted and dependency.member is None and not parent.ended:
        return None
    if parent.composed and dependency.count is None and dependency.member is None:
        # It may be given more tasks, so only its end tells.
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
        begun = [run.id.member for run in state.runs_of(parent.number) if run.began]
        live = len(begun) if dependency.member is None else begun.count(dependency.member)
        last = parent.tasks[0].result
        deleted_running = deleted if last and last.began else 0
        done, open_ended = succeeded + failed + deleted_running + live, open_ended - live
    else:
        done = succeeded * (event != "notok") + (failed + deleted) * (event != "ok")
    # Taken as one job, an array has started or failed if any of its members has.
    wanted = dependency.count or (1 if event in ("start", "notok") and not counted else total)
    if done >= wanted:
        return True
    may_grow = parent.composed and not parent.ended and dependency.member is None
    return None if may_grow or done + open_ended >= wanted else False


def _broken(state: ServerState, dependency: Dependency, parent: Job) -> Reason:
    if not parent.tasks:
        outcome = "was deleted"
    elif parent.has_members:
        outcome = f"has {progress.summary(parent).figures['tally']}"
    elif parent.tasks[0].deleted:
        outcome = "was deleted"
    else:
        outcome = f"ended with exit status {parent.exit_status}"
    term = describe(state, dependency)
    return because("dependency_broken", job=state.id_of(parent), term=term, outcome=outcome)


def describe(state: ServerState, dependency: Dependency) -> str:
    index = f"[{'' if dependency.member is None else dependency.member}]" * dependency.array
    count = f"[{dependency.count}]" if dependency.count else ""
    return f"{dependency.kind}:{dependency.job}{index}{count}.{state.suffix}".rstrip(".")


def depend_attribute(state: ServerState, job: Job) -> str:
    """What the job still waits for, and the first of the jobs that wait for it."""
    terms = [f"on:{job.awaited}"] if job.awaited else []
    terms += [describe(state, each) for each in job.dependencies if not each.met]
    for number in sorted(state.index.dependants.get(job.number, ()))[:100]:
        child = state.jobs[number]
        for each in child.dependencies:
            if each.job == job.number and not each.met and each.kind in _AFTER:
                terms.append(f"{each.kind.replace('after', 'before')}:{state.id_of(child)}")
    by_kind: dict[str, list[str]] = {}
    for term in terms:
        kind, _, name = term.partition(":")
        by_kind.setdefault(kind, []).append(name)
    return ",".join(":".join((kind, *names)) for kind, names in by_kind.items())
