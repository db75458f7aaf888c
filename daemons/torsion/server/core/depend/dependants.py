"""An index of which jobs wait for which, so that a job's end visits only the jobs it affects."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from operator import attrgetter
from typing import NamedTuple

from torsion.model.job.dependency import DEPENDENCIES_PER_PAGE, Dependency, DependencyPage
from torsion.model.job.job import Job


class ParentStatus(NamedTuple):
    """Groups the dependencies on one job or member, so that checking one tells about the rest."""

    kind: str
    counted: bool
    met: bool
    broken: bool
    timed: bool  # the parent has done its part, and only a delay is left


class Waiter(NamedTuple):
    """One dependency of an unfinished job."""

    wanted: int  # how many members of an array it waits for, or 0
    job: int
    position: int  # among all of that job's dependencies


Waiters = dict[ParentStatus, list[Waiter]]  # each list is sorted


class Dependants:
    def __init__(self) -> None:
        # By the job that is named, and then by its member, or None for all of it.
        self.by_parent: dict[int, dict[int | None, Waiters]] = {}
        self.pages: dict[int, dict[int, DependencyPage]] = {}  # by job and page
        self.unmet_in_pages: Counter[int] = Counter()  # by job
        self.broken_in_pages: Counter[int] = Counter()
        self.delays: list[tuple[float, Waiter]] = []  # sorted by the time at which each ends
        # By parent, the jobs that have ended and are still listed, with how often each names it.
        self._ended: dict[int, Counter[int]] = {}

    def __contains__(self, parent: int) -> bool:
        return parent in self.by_parent

    def groups(self, parent: int) -> Iterator[tuple[ParentStatus, list[Waiter]]]:
        for waiters in self.by_parent.get(parent, {}).values():
            yield from waiters.items()

    def of(self, parent: int) -> set[int]:
        """Returns the jobs in memory that name this one, whether or not they have ended."""
        waiting = (waiter.job for _, alike in self.groups(parent) for waiter in alike)
        return {*waiting, *self._ended.get(parent, ())}

    def replace_job(self, number: int, old: Job | None, new: Job | None) -> None:
        was_waiting, is_waiting = bool(old and not old.ended), bool(new and not new.ended)
        before = old.dependencies if old and was_waiting else ()
        after = new.dependencies if new and is_waiting else ()
        if before is not after:
            self._replace(number, 0, before, after)
        if was_waiting != is_waiting and number in self.pages:
            for page in self.pages[number].values():
                change = ((), page.dependencies) if is_waiting else (page.dependencies, ())
                self._replace(number, page.page, *change)
        was_ended, is_ended = bool(old and old.ended), bool(new and new.ended)
        if old and was_ended:
            self._count_ended(number, old.dependencies, -1)
        if new and is_ended:
            self._count_ended(number, new.dependencies, 1)
        for page in self.pages.get(number, {}).values() if was_ended != is_ended else ():
            self._count_ended(number, page.dependencies, 1 if is_ended else -1)

    def replace_page(
        self, job: Job | None, number: int, page: int, new: DependencyPage | None
    ) -> DependencyPage | None:
        pages = self.pages.setdefault(number, {})
        old = pages.pop(page, None)
        before, after = old.dependencies if old else (), new.dependencies if new else ()
        self.unmet_in_pages[number] += _unmet(after) - _unmet(before)
        self.broken_in_pages[number] += _broken(after) - _broken(before)
        if job and not job.ended:
            self._replace(number, page, before, after)
        elif job:
            self._count_ended(number, before, -1)
            self._count_ended(number, after, 1)
        if new:
            pages[page] = new
        elif not pages:
            del self.pages[number], self.unmet_in_pages[number], self.broken_in_pages[number]
        return old

    def _replace(
        self, job: int, page: int, before: tuple[Dependency, ...], after: tuple[Dependency, ...]
    ) -> None:
        pairs = enumerate(zip_longest(before, after), page * DEPENDENCIES_PER_PAGE)
        for position, (old, new) in [each for each in pairs if each[1][0] is not each[1][1]]:
            if new and new.job:
                waiters = self.by_parent.setdefault(new.job, {}).setdefault(new.member, {})
                waiter = Waiter(new.count or 0, job, position)
                insort(waiters.setdefault(_status_of(new), []), waiter)
                if new.detail.due_at:
                    insort(self.delays, (new.detail.due_at, waiter))
            if old and old.job:
                self._remove(old, Waiter(old.count or 0, job, position))

    def _count_ended(self, job: int, dependencies: tuple[Dependency, ...], sign: int) -> None:
        for parent in filter(None, map(attrgetter("job"), dependencies)):
            children = self._ended.setdefault(parent, Counter())
            if count := children.pop(job, 0) + sign:
                children[job] = count
            elif not children:
                del self._ended[parent]

    def _remove(self, dependency: Dependency, waiter: Waiter) -> None:
        if dependency.detail.due_at:
            del self.delays[bisect_left(self.delays, (dependency.detail.due_at, waiter))]
        members, status = self.by_parent[dependency.job], _status_of(dependency)
        alike = members[dependency.member][status]
        del alike[bisect_left(alike, waiter)]
        if not alike:
            del members[dependency.member][status]
        if not members[dependency.member]:
            del members[dependency.member]
        if not members:
            del self.by_parent[dependency.job]


def _status_of(dependency: Dependency) -> ParentStatus:
    counted, timed = bool(dependency.count), bool(dependency.detail.due_at)
    return ParentStatus(dependency.kind, counted, dependency.met, dependency.broken, timed)


def _unmet(dependencies: tuple[Dependency, ...]) -> int:
    return sum(map(attrgetter("holds_job"), dependencies))


def _broken(dependencies: tuple[Dependency, ...]) -> int:
    return sum(map(attrgetter("broken"), dependencies))
