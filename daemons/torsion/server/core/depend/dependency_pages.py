"""Stores a job's dependencies: in the job's own row if they are few, and otherwise in pages.

A change to one dependency then rewrites one page, and a change to the job none. A position
counts through all the pages.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from torsion.model.job.dependency import DEPENDENCIES_PER_PAGE, PAGED, Dependency, DependencyPage
from torsion.model.job.job import Job
from torsion.server.core.jobs import transitions
from torsion.server.core.state import ServerState


def of(state: ServerState, job: Job) -> Iterator[Dependency]:
    if pages := _pages(state, job):
        return chain.from_iterable(pages[page].dependencies for page in range(len(pages)))
    return iter(job.dependencies)


def at(state: ServerState, job: Job, position: int) -> Dependency:
    if pages := _pages(state, job):
        page, offset = divmod(position, DEPENDENCIES_PER_PAGE)
        return pages[page].dependencies[offset]
    return job.dependencies[position]


def count(state: ServerState, job: Job) -> int:
    if pages := _pages(state, job):
        return (len(pages) - 1) * DEPENDENCIES_PER_PAGE + len(pages[len(pages) - 1].dependencies)
    return len(job.dependencies)


def count_unmet(state: ServerState, job: Job) -> int:
    """Counts those that keep the whole job back."""
    if _pages(state, job):
        return state.index.dependants.unmet_in_pages[job.number]
    return sum(each.holds_job for each in job.dependencies)


def first_broken(state: ServerState, job: Job) -> Dependency | None:
    """Returns a dependency for which the job cannot start, unless a parent runs again."""
    if _pages(state, job):
        needed = count(state, job) if job.spec.any_dependency else 1
        if state.index.dependants.broken_in_pages[job.number] < needed:
            return None
    return fatal(job, of(state, job))


def fatal(job: Job, dependencies: Iterable[Dependency]) -> Dependency | None:
    if job.spec.any_dependency:
        every = list(dependencies)
        return every[0] if every and all(each.broken for each in every) else None
    return next((each for each in dependencies if each.broken and each.holds_job), None)


def save_all(state: ServerState, job: Job, dependencies: Sequence[Dependency]) -> Job:
    """Saves the job, with these in place of those that it had."""
    drop_pages(state, job.number)
    if len(dependencies) <= DEPENDENCIES_PER_PAGE:
        return transitions.save(state, replace(job, dependencies=tuple(dependencies)))
    for page, first in enumerate(range(0, len(dependencies), DEPENDENCIES_PER_PAGE)):
        part = tuple(dependencies[first : first + DEPENDENCIES_PER_PAGE])
        state.put(DependencyPage(job.number, page, part))
    return transitions.save(state, replace(job, dependencies=_summary(state, job)))


def save_one(state: ServerState, job: Job, position: int, dependency: Dependency) -> Job:
    """The position after the last adds one. The job's row is saved only if it must change."""
    if not (pages := _pages(state, job)):
        return save_all(state, job, _with(job.dependencies, position, dependency))
    page, offset = divmod(position, DEPENDENCIES_PER_PAGE)
    before = pages[page].dependencies if page in pages else ()
    state.put(DependencyPage(job.number, page, _with(before, offset, dependency)))
    if (summary := _summary(state, job)) == job.dependencies:
        return job
    return transitions.save(state, replace(job, dependencies=summary))


def whole(state: ServerState, job: Job) -> Job:
    """Returns the job with all its dependencies in its own row, as the history keeps it."""
    return replace(job, dependencies=tuple(of(state, job))) if _pages(state, job) else job


def drop_pages(state: ServerState, number: int) -> None:
    for page in list(state.index.dependants.pages.get(number, {}).values()):
        state.drop(page)


def _pages(state: ServerState, job: Job) -> dict[int, DependencyPage] | None:
    return state.index.dependants.pages.get(job.number)


def is_paged(job: Job) -> bool:
    return bool(job.dependencies) and job.dependencies[0].kind == PAGED


def _summary(state: ServerState, job: Job) -> tuple[Dependency]:
    too_many = count(state, job) if job.spec.any_dependency else 1
    return (Dependency(PAGED, 0, met=count_unmet(state, job) < too_many),)


def _with(
    dependencies: tuple[Dependency, ...], position: int, one: Dependency
) -> tuple[Dependency, ...]:
    return (*dependencies[:position], one, *dependencies[position + 1 :])
