"""Reruns what failed in a job, and revives the jobs that ended only because of that failure.

Each job is a request of its own, so the server checks rights, limits and quotas for each, and no
pipeline is too large for it. A repair that was cut short goes on when it is run again.
"""

import asyncio
from collections.abc import Container
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from torsion.commands.framework.call import Expected, ServerRefused
from torsion.model.errors import Code
from torsion.model.job.ids import JobRef
from torsion.protocol.client.history import Pipeline, PipelineJob, ReadPipeline
from torsion.protocol.client.replies import Done, Refusal
from torsion.protocol.client.requests import MAX_NAMED_JOBS, Body, RerunJob

_AT_ONCE = 64  # requests that travel together share a commit
_INDEXING_PAUSE_SECONDS = 0.5


class AskServer(Protocol):
    async def __call__(self, body: Body, expected: type[Expected], /) -> Expected: ...


class Revived(NamedTuple):
    job: int
    lines: tuple[str, ...]


class Left(NamedTuple):
    """A job that the failure ended, and that could not be revived."""

    job: int
    id: str
    refusal: ServerRefused

    @property
    def is_error(self) -> bool:
        """Another failure, or another owner, is not the fault of this repair."""
        return self.refusal.code not in (Code.BAD_DEPENDENCY, Code.UNAUTHORIZED)


@dataclass
class Repair:
    rerun: tuple[str, ...] = ()  # what runs again of the job itself, in words
    revived: list[Revived] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)


async def repair(ask: AskServer, request: RerunJob) -> Repair:
    """Raises ServerRefused if the job cannot be rerun, or if there is nothing to repair."""
    result, nothing_failed = Repair(), None
    try:
        result.rerun = (await ask(request, Done)).lines
    except ServerRefused as refusal:
        if refusal.code is not Code.BAD_STATE or request.resources:
            raise
        nothing_failed = refusal  # It may have been rerun before, without its dependants.
    # A failure may still be spreading down a long chain, so look again until nothing is new.
    tried = {request.job.number}
    while due := _untried(pipeline := await downstream_of(ask, request.job.number), tried):
        tried |= due
        jobs = [pipeline[number] for number in _parents_first(pipeline) if number in due]
        for first in range(0, len(jobs), _AT_ONCE):
            await _revive_in_order(ask, jobs[first : first + _AT_ONCE], result)
    if nothing_failed and not (result.revived or any(each.is_error for each in result.left)):
        raise nothing_failed
    return result


def _untried(pipeline: dict[int, PipelineJob], tried: Container[int]) -> set[int]:
    return {number for number, job in pipeline.items() if job.abandoned and number not in tried}


async def downstream_of(ask: AskServer, number: int) -> dict[int, PipelineJob]:
    """Returns the job and all that wait for it, directly or not."""
    return await _walk(ask, number, ReadPipeline((), downstream_only=True))


async def upstream_of(ask: AskServer, number: int) -> dict[int, PipelineJob]:
    return await _walk(ask, number, ReadPipeline((), upstream_only=True))


async def _walk(ask: AskServer, number: int, query: ReadPipeline) -> dict[int, PipelineJob]:
    found: dict[int, PipelineJob] = {}
    due, seen = [number], {number}
    while due:
        named = due[:MAX_NAMED_JOBS]
        # A job that is named alone must exist, but a linked one may be hidden or just purged.
        try:
            page = await ask(replace(query, jobs=tuple(map(JobRef, named))), Pipeline)
        except ServerRefused as refusal:
            if refusal.code not in (Code.UNKNOWN_JOB, Code.UNAUTHORIZED):
                raise
            page = Pipeline()
        if page.indexing:
            await asyncio.sleep(_INDEXING_PAUSE_SECONDS)
            continue
        found |= {each.view.number: each for each in page.jobs}
        due = [each for each in due[len(named) :] if each not in found]
        due += [each for each in page.more if each not in seen and each not in found]
        seen.update(page.more)
    return found


def _parents_first(pipeline: dict[int, PipelineJob]) -> list[int]:
    parents = {number: _parents(job) & pipeline.keys() for number, job in sorted(pipeline.items())}
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError:  # Jobs that ended can form a circle. The server refuses to revive all of it.
        return list(parents)


def _parents(job: PipelineJob) -> set[int]:
    return {each.job for each in job.dependencies}


async def _revive_in_order(ask: AskServer, jobs: list[PipelineJob], result: Repair) -> None:
    """Requests that are sent together arrive in order, unless one is lost and sent again."""
    outcomes, revived = await asyncio.gather(*(_revive(ask, job) for job in jobs)), set[int]()
    for job, first_try in zip(jobs, outcomes, strict=True):
        overtook = isinstance(first_try, Left) and revived & _parents(job)
        outcome = await _revive(ask, job) if overtook else first_try
        if isinstance(outcome, Revived):
            revived.add(outcome.job)
            result.revived.append(outcome)
        else:
            result.left.append(outcome)


async def _revive(ask: AskServer, job: PipelineJob) -> Revived | Left:
    number = job.view.number
    if not job.controllable:
        detail = f"it belongs to {job.view.owner}, who can run `qrerun --failed {number}`"
        return Left(number, job.id, ServerRefused(Refusal(Code.UNAUTHORIZED, detail)))
    try:
        request = RerunJob(JobRef(number), failed_only=True, abandoned_only=True)
        return Revived(number, (await ask(request, Done)).lines)
    except ServerRefused as refusal:
        return Left(number, job.id, refusal)
