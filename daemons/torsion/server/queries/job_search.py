"""Answers FindJobs and ReadUse, from the jobs in memory and from the history's indexes."""

import dataclasses
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import chain, islice
from math import inf

from torsion.bus.store import history_index
from torsion.bus.store.history import HistoryStore
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import Job
from torsion.protocol.client.history import FindJobs, Position, ReadUse, RunUse, UsePage
from torsion.protocol.client.job_summary import job_phase
from torsion.protocol.client.replies import FoundJobs
from torsion.protocol.client.requests import MAX_NAMED_JOBS, ListJobs
from torsion.server.core import access
from torsion.server.core.access import PrefetchedHistory, Requestor
from torsion.server.core.earlier_rows import upgraded_jobs
from torsion.server.core.queries import job_queries
from torsion.server.core.state import ServerState

# One page's work: the entries that it reads from indexes, or the jobs in memory that it looks at.
_PAGE_ENTRIES = 600
_PAGE_VISITS = 20_000
_PAGE_RUNS = 1000
_MOST_NAMES, _LONGEST_NAME = 20, 256
_LATEST: Position = inf, 0


async def find_jobs(
    state: ServerState, history: HistoryStore, requestor: Requestor, query: FindJobs
) -> FoundJobs:
    _check(query)
    users = set(query.users)
    if not access.sees_all(state, requestor):
        if others := users - {requestor.identity.user}:
            detail = f"the jobs of {min(others)[:64]} are hidden, since query_other_jobs is off"
            raise Refused(Code.UNAUTHORIZED, detail)
        users = {requestor.identity.user}
    stored: dict[int, Job] = {}
    cursor: Position | None
    if query.unfinished and not (query.cursor and query.cursor[0]):
        positions, cursor = _unfinished(state, users, query)
    else:
        positions, cursor = await _ended(state, history, users, query)
        stored = upgraded_jobs(await history.jobs([n for _, n in positions if n not in state.jobs]))
    found = {
        number: (at, number)
        for at, number in positions
        if (job := state.jobs.get(number) or stored.get(number)) and _matches(job, users, query)
    }
    requestor = dataclasses.replace(requestor, prefetched=PrefetchedHistory(stored))
    refs = tuple(map(JobRef, islice(found, MAX_NAMED_JOBS)))
    page = job_queries.list_jobs(state, requestor, ListJobs(refs)) if refs else None
    listed = page.cursor[0] if page and page.cursor else len(refs)
    if listed < len(found):
        cursor = found[refs[listed - 1].number]
    return FoundJobs(state.site.name, state.now, page.rows if page else [], cursor)


def _check(query: FindJobs) -> None:
    job_queries.checked_terms(query.users, query.accounts, query.queues, query.phases)
    if len(query.names) > _MOST_NAMES or any(len(name) > _LONGEST_NAME for name in query.names):
        detail = f"give at most {_MOST_NAMES} names, each of at most {_LONGEST_NAME} characters"
        raise Refused(Code.INVALID_REQUEST, detail)
    times = query.ended_since, query.ended_before or 0, query.cursor[0] if query.cursor else 0
    if not all(at >= 0 for at in times) or (query.cursor and not 0 <= query.cursor[1] < 2**63):
        raise Refused(Code.INVALID_REQUEST, "times count from 1970, and cannot be earlier")


def _unfinished(
    state: ServerState, users: set[str], query: FindJobs
) -> tuple[list[Position], Position]:
    below = query.cursor[1] if query.cursor else state.next_job_number
    positions, visits = list[Position](), 0
    for number in state.index.numbers_below(below):
        job, visits = state.jobs.outline(number), visits + 1
        if job and not job.ended and (not users or job.owner.user in users):
            positions.append((0.0, number))
        if visits >= _PAGE_VISITS or len(positions) >= _PAGE_ENTRIES:
            return positions, (0.0, number)
    return positions, _LATEST


async def _ended(
    state: ServerState, history: HistoryStore, users: set[str], query: FindJobs
) -> tuple[list[Position], Position | None]:
    """Merges the narrowest indexes that cover the query. Returns candidates and the next cursor."""
    before = _LATEST if query.ended_before is None else (query.ended_before, 0)
    below, since = min(query.cursor or _LATEST, before), query.ended_since
    phases = [each for each in history_index.ENDED_PHASES if each in (query.phases or [each])]
    names = users or set(query.accounts)
    listed = [user for user in state.index.ended.by_user if not users or user in users]
    if names and await history.index.is_complete():
        key = history_index.BY_USER if users else history_index.BY_ACCOUNT
        prefixes = [(name, phase) for name in names for phase in phases]
        most = _share(len(prefixes))
        stored = await history.index.positions(key, prefixes, below, since, most)
    else:
        most = _PAGE_ENTRIES
        stored = [await history.index.all_positions(below, since, most)]
    most_listed = _share(len(listed))
    in_memory = [state.index.ended.latest(user, below, since, most_listed) for user in listed]
    # A source that gave all that it was asked for may have more, which could come before the rest.
    cut_short = chain(_last_of_full(stored, most), _last_of_full(in_memory, most_listed))
    cursor = max(cut_short, default=None)
    merged = (each for each in chain(*stored, *in_memory) if cursor is None or each >= cursor)
    positions = sorted(merged, reverse=True)
    if len(positions) > _PAGE_ENTRIES:
        return positions[:_PAGE_ENTRIES], positions[_PAGE_ENTRIES - 1]
    return positions, cursor


def _share(sources: int) -> int:
    return min(MAX_NAMED_JOBS, max(2, _PAGE_ENTRIES // max(1, sources)))


def _last_of_full(sources: Iterable[list[Position]], most: int) -> Iterable[Position]:
    return (source[-1] for source in sources if len(source) == most)


def _matches(job: Job, users: set[str], query: FindJobs) -> bool:
    return not (
        (users and job.owner.user not in users)
        or (query.accounts and job.spec.account not in query.accounts)
        or (query.queues and job.queue not in query.queues)
        or (query.created_before is not None and job.created_at >= query.created_before)
        or (query.phases and job_phase(job) not in query.phases)
        or (query.names and not any(_is_named(job, name) for name in query.names))
    )


def _is_named(job: Job, pattern: str) -> bool:
    return job.spec.name == pattern or fnmatchcase(job.spec.name, pattern)


async def read_use(
    state: ServerState, history: HistoryStore, requestor: Requestor, query: ReadUse
) -> UsePage:
    job = access.find_visible_job(state, requestor, query.job)
    if query.cursor < 0:
        raise Refused(Code.INVALID_REQUEST, f"{query.cursor} is not a cursor")
    cursor, runs = await history.some_member_runs(job.number, query.cursor, _PAGE_RUNS)
    if not query.cursor:
        runs += [task.result for task in job.tasks if task.result]
    latest = (
        run
        for run in runs
        if run.began
        and run.id.task <= len(job.tasks)  # a job from a backup may lack its later tasks
        and run.id.attempt == job.task(run.id.task).next_attempt(run.id.member)
    )
    return UsePage(list(map(RunUse.of, latest)), cursor or None)
