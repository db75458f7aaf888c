"""Parses and formats the text of `-W depend`."""

import re
from collections.abc import Iterator
from itertools import islice

from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.job.dependency import CORRESPONDING, SINGLETON, Dependency
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import MAX_DEPENDENCIES

_EVENTS = ("start", "ok", "notok", "any")
AFTER = ("after", "afterok", "afternotok", "afterany")
BEFORE = ("before", "beforeok", "beforenotok", "beforeany")
COUNTED = tuple(f"{side}{event}array" for side in ("after", "before") for event in _EVENTS)
AWAITING = ("on", "synccount")
LEAVING = "afterleaving"  # every member has left the queue, by starting or by being deleted
KINDS = (*AFTER, *BEFORE, *COUNTED, *AWAITING, "syncwith", CORRESPONDING, LEAVING, SINGLETON)
_LONGEST_TEXT = 100 * MAX_DEPENDENCIES


def refusal(detail: str) -> Refused:
    return Refused(Code.BAD_DEPENDENCY, detail)


def terms(text: str) -> list[tuple[str, str]]:
    too_long = len(text) > _LONGEST_TEXT or text.count(":") + text.count(",") > 2 * MAX_DEPENDENCIES
    found = [] if too_long else list(_terms(text))
    if too_long or len(found) > MAX_DEPENDENCIES:
        advice = "make those jobs one array, or wait for them in groups"
        raise refusal(f"depend is over the limit of {MAX_DEPENDENCIES} jobs; {advice}")
    return found


def _terms(text: str) -> Iterator[tuple[str, str]]:
    """Yields each (kind, job or count). `afterok:1,2` is read as `afterok:1:2`."""
    kind = ""
    for clause in filter(None, map(str.strip, text.split(","))):
        names = [word.strip() for word in clause.split(":")]
        if not (kind and names[0][:1].isdigit()):
            kind = names.pop(0).lower()
        if kind not in KINDS:
            raise refusal(f"'{kind[:40]}' is not a type of dependency{did_you_mean(kind, KINDS)}")
        if kind == SINGLETON:
            if any(names):
                raise refusal("depend=singleton takes no job; it goes by the job's own name")
            yield kind, ""
        elif not any(names):
            raise refusal(f"depend={kind} names no job; is a shell variable empty?")
        yield from ((kind, name) for name in names if name)


def without_delay(kind: str, name: str) -> tuple[str, int]:
    """`7+600` is 600 seconds after job 7 has started."""
    job, plus, seconds = name.partition("+")
    if plus and not (kind in ("after", LEAVING) and re.fullmatch("[0-9]{1,9}", seconds)):
        raise refusal(f"{kind}:{name[:80]} is not a delay; write it as after:JOB+SECONDS")
    return job, int(seconds or 0)


def reference(name: str) -> tuple[JobRef, int | None]:
    """`7[][5].head` is five members of the array 7."""
    counted = re.fullmatch(r"(.*\[\][^[]*)\[([0-9]{1,9})\](.*)", name)
    try:
        ref = JobRef.parse(counted[1] + counted[3] if counted else name)
    except ValueError:
        raise refusal(f"'{name[:80]}' in depend is not a job id") from None
    return ref, int(counted[2]) if counted else None


def named_jobs(text: str) -> list[int]:
    """Returns the job numbers in the text, for the main loop to look for in the history."""
    found = re.finditer(r"[:,]\s*([0-9]{1,15})", text[:_LONGEST_TEXT])
    return [int(each[1]) for each in islice(found, MAX_DEPENDENCIES)]


def describe(dependency: Dependency, suffix: str) -> str:
    if dependency.kind == SINGLETON:
        return SINGLETON
    index = f"[{'' if dependency.member is None else dependency.member}]" * dependency.array
    count = f"[{dependency.count}]" if dependency.count else ""
    delay = f"+{dependency.detail.delay}" if dependency.detail.delay else ""
    return f"{dependency.kind}:{dependency.job}{index}{count}.{suffix}".rstrip(".") + delay


def joined(shown: list[str]) -> str:
    """`afterok:1` and `afterok:2` become `afterok:1:2`."""
    by_kind: dict[str, list[str]] = {}
    for term in shown:
        kind, _, name = term.partition(":")
        by_kind.setdefault(kind, []).append(name)
    return ",".join(":".join(filter(None, (kind, *names))) for kind, names in by_kind.items())
