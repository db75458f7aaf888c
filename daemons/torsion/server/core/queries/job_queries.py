"""Answers qstat and qselect with filtered pages of jobs."""

import operator
from collections.abc import Callable, Iterator, Sized

from msgspec.structs import replace

from torsion.model.errors import Code, Refused
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job, JobState, run_state
from torsion.model.job.naming import job_id_of, job_name_of
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import Run
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.resources import resource_names
from torsion.protocol.client.job_summary import has_begun
from torsion.protocol.client.replies import JobLine, JobListing, JobRow, Refusal
from torsion.protocol.client.requests import (
    MAX_FILTER_TERMS,
    MAX_NAMED_JOBS,
    Comparison,
    Cursor,
    JobFilter,
    ListJobs,
)
from torsion.protocol.client.waiting_lines import WaitingLine, host_range
from torsion.server.core import access
from torsion.server.core.access import Requestor, Role
from torsion.server.core.depend import dependencies
from torsion.server.core.jobs import retention, transitions
from torsion.server.core.queries import comments
from torsion.server.core.run.steps import with_live_steps
from torsion.server.core.run.usage import live_usage
from torsion.server.core.state import ServerState

PAGE_ROWS = 500
PAGE_LINES = 1000
_PAGE_ROWS_WITH_VARIABLES = 100
_PAGE_VISITS = 4000
_VISITS_PER_FILTERED_JOB = 3  # Trying a filter costs about twice as much again as reaching the job.
_BYTES_PER_VISIT = 1000
_LIMITS = (ReasonKind.LIMIT_REACHED, ReasonKind.LIMIT_TOO_LOW)
_LIVE_STATES = {JobState.RUNNING, JobState.SUSPENDED, JobState.EXITING}


def list_jobs(state: ServerState, requestor: Requestor, query: ListJobs) -> JobListing:
    """The rows of finished array members lack their runs: see `with_last_run`."""
    search = _Search(state, requestor, query)
    rows: list[JobRow] = []
    lines: list[JobLine] = []
    waiting: list[WaitingLine] = []
    if query.brief and not query.jobs:
        suffix = state.suffix
        lines = [_line(state, job, member, suffix) for job, member in search.matches(PAGE_LINES)]
    elif query.waiting_lines:
        others = _setting_aside_waiting(state, search, waiting)
        rows = _rows(state, requestor, search, others, query)
    else:
        most = _PAGE_ROWS_WITH_VARIABLES if query.variables else PAGE_ROWS
        rows = _rows(state, requestor, search, search.matches(most), query)
    readable = (row.job.number for row in rows if query.variables and _may_read(requestor, row.job))
    if query.history and search.cursor is None and len(requestor.prefetched.jobs) == PAGE_ROWS:
        search.cursor = max(requestor.prefetched.jobs) + 1, 0
    return JobListing(
        server=state.site.name,
        now=state.now,
        rows=rows,
        lines=lines,
        waiting=waiting,
        refusals=search.refusals,
        readable=frozenset(readable),
        comment=state.settings.text("comment"),
        dialect=state.settings.text("dialect"),
        cursor=search.cursor,
    )


class _Search:
    """Looks for matching jobs, and stops when it has done as much work as one page may take."""

    def __init__(self, state: ServerState, requestor: Requestor, query: ListJobs) -> None:
        if len(query.jobs) > MAX_NAMED_JOBS:
            detail = f"name at most {MAX_NAMED_JOBS} jobs in one request"
            raise Refused(Code.INVALID_REQUEST, detail)
        where = query.where
        self._terms = checked_terms(where.users, where.comparisons, where.states, where.holds)
        queue = access.find_queue(state, where.queue)
        self._where = replace(where, queue=queue.name if queue else "")
        self._state, self._requestor, self._query = state, requestor, query
        self.refusals: list[Refusal] = []
        self.cursor: Cursor | None = None
        self.visits = 0  # the work done so far, to which callers add the cost of large rows

    def matches(self, most: int) -> Iterator[tuple[Job, int | None]]:
        state, requestor, where = self._state, self._requestor, self._where
        sees_all, filtered = access.sees_all(state, requestor), where != JobFilter()
        per_job = (_VISITS_PER_FILTERED_JOB if filtered else 1) + self._terms // 8
        query = self._query
        # If every job is to be built for its row, an outline would only add to the work.
        in_part = query.brief or query.outlines or query.waiting_lines
        read = state.jobs.outline if in_part or filtered or not sees_all else state.jobs.get
        for position, job, member in _candidates(state, requestor, query, self.refusals, read):
            if not most or self.visits >= _PAGE_VISITS:
                self.cursor = position, member or 0
                return
            self.visits += per_job
            if job and (sees_all or requestor.owns(job)):
                self.visits += len(job.tasks) // 10
                if not filtered or _matches(state, where, job, member):
                    most -= 1
                    yield job, member


def _setting_aside_waiting(
    state: ServerState, search: _Search, lines: list[WaitingLine]
) -> Iterator[tuple[Job, int | None]]:
    """Adds a line for each match that can have one, and yields the others."""
    sizes: dict[str, tuple[int, int, int, int]] = {}  # by shape
    for job, member in search.matches(PAGE_LINES):
        if job.has_members or not job.tasks[0].waiting.spans:
            search.visits += _PAGE_VISITS // PAGE_ROWS
            yield job, member
            continue
        if (size := sizes.get(job.shape)) is None:
            request = job.request
            size = sizes[job.shape] = request.slots, *host_range(request), request.walltime
        spec, reason = job.spec, comments.why_waiting(state, job)
        kind = reason.kind if reason else ""
        about = job.number, spec.name, job.owner.user, job.queue, kind
        order = bool(job.holds), spec.priority, job.rank
        lines.append(WaitingLine(*about, *order, *size, reason if kind in _LIMITS else None))


def _rows(
    state: ServerState,
    requestor: Requestor,
    search: _Search,
    matches: Iterator[tuple[Job, int | None]],
    query: ListJobs,
) -> list[JobRow]:
    rows: list[JobRow] = []
    environments = set()
    for outline, member in matches:
        # An outline has only the kind of the reason for a hold.
        suffices = query.outlines and not outline.reason
        job = outline if suffices else state.jobs.get(outline.number) or outline
        row = _row(state, job, member)
        if member is not None and rows and rows[-1].job.number == job.number:
            row = replace(row, job=_for_member(row.job, member))
        search.visits += _row_cost(row.job)
        if not _may_read(requestor, job):
            row = replace(row, job=_without_secrets(row.job))
        elif query.variables and job.environment not in environments:
            environments.add(job.environment)
            search.visits += job.quota_bytes.get(job.environment, 0) // _BYTES_PER_VISIT
        rows.append(row)
    return rows


def _may_read(requestor: Requestor, job: Job) -> bool:
    return requestor.role is Role.MANAGER or requestor.owns(job)


def checked_terms(*lists: Sized) -> int:
    """Returns the number of terms in a filter. It is limited, since each is tried on each job."""
    if (terms := sum(map(len, lists))) > MAX_FILTER_TERMS:
        detail = f"the selection has {terms} terms, and the limit is {MAX_FILTER_TERMS}"
        raise Refused(Code.INVALID_REQUEST, f"{detail}; ask in several parts")
    return terms


def _candidates(
    state: ServerState,
    requestor: Requestor,
    query: ListJobs,
    refusals: list[Refusal],
    read: Callable[[int], Job | None],
) -> Iterator[tuple[int, Job | None, int | None]]:
    """Yields each (position for a cursor, job, member). A packed job is as `read` gives it."""
    first, first_member = query.cursor
    only_live = bool(query.where.states) and set(query.where.states) <= _LIVE_STATES

    def spread(position: int, job: Job | None) -> Iterator[tuple[int, Job | None, int | None]]:
        if job and job.has_members and job.tasks and query.members:
            members = job.members
            if only_live:
                live = (run.id.member for run in state.runs_of(job.number))
                members = Ranges.of(((member, member) for member in live), members.step)
            members = members.starting_at(first_member if position == first else 0)
            if not members:
                yield position, None, None  # looking at it counts toward the page all the same
            yield from ((position, job, member) for member in members)
        else:
            yield position, job, None

    if query.jobs:
        for position, ref in list(enumerate(query.jobs))[max(0, first) :]:
            try:
                job = access.find_visible_job(state, requestor, ref)
            except Refused as refusal:
                refusals.append(Refusal(refusal.code, refusal.detail, ref.full(state.suffix)))
                continue
            yield from (
                spread(position, job) if ref.member is None else [(position, job, ref.member)]
            )
    elif query.history:
        for number in sorted(requestor.prefetched.jobs):
            yield from spread(number, requestor.prefetched.jobs[number])
    else:
        row = state.jobs.rows.get
        for number in state.index.numbers_from(first):
            if query.members:
                yield from spread(number, row(number) or read(number))
            else:
                yield number, row(number) or read(number), None


def _for_member(job: Job, member: int) -> Job:
    """Strips the other members from the job, since its first row on the page has them."""
    task = job.task_of(member)
    own = task.spec.members.only(member)
    retried = (own,) * (task.next_attempt(member) - 1)
    held, gated = task.held & own, task.gated & own
    return replace(job, tasks=(Task(task.spec, task.id, held=held, retried=retried, gated=gated),))


def _row_cost(job: Job) -> int:
    """Returns what a large row costs to build and send, counted in visits to a job."""
    size = job.quota_bytes.get(job.key, 0) if job.quota_bytes else 0
    for task in job.tasks:
        for members in (task.waiting, task.succeeded, task.failed, task.deleted):
            size += 2 * len(members.bits)
    return 2 * max(0, len(job.tasks) - 1) + size // _BYTES_PER_VISIT


def _matches(state: ServerState, where: JobFilter, job: Job, member: int | None) -> bool:
    queue, spec = state.queues.get(job.queue), job.spec
    return not (
        (where.queue and job.queue != where.queue)
        or (where.users and not any(_is_owner(state, user, job) for user in where.users))
        or (where.account and spec.account != where.account)
        or (where.holds and set(job.hold_types) != set(where.holds))
        or (where.rerunnable is not None and spec.rerunnable != where.rerunnable)
        or (where.arrays_only and not job.array)
        or (where.execution_only and queue and queue.routes)
        or (where.comparisons and not all(_compares(each, job) for each in where.comparisons))
        or (where.name and where.name not in (spec.name, job_name_of(job, member)))
        or (where.states and _state_and_run(state, job, member)[0] not in where.states)
    )


def _is_owner(state: ServerState, typed: str, job: Job) -> bool:
    return state.hosts.names_user(typed, job.owner.user, job.submit_host)


def _compares(comparison: Comparison, job: Job) -> bool:
    name, value = comparison.subject, comparison.value
    if comparison.operator not in ("eq", "ne", "ge", "gt", "le", "lt"):
        raise Refused(
            Code.BAD_VALUE, f"'{comparison.operator[:8]}' is not eq, ne, ge, gt, le or lt"
        )
    holds = getattr(operator, comparison.operator)
    if name in ("priority", "not_before"):
        try:
            return bool(holds(getattr(job.spec, name), float(value)))
        except ValueError:
            raise resource_names.bad_value(name, value, "write a number") from None
    value, own = resource_names.normalize(name, value), job.spec.resources.get(name)
    if own is None:
        return False
    amounts = resource_names.amount(name, own), resource_names.amount(name, value)
    return bool(holds(own, value) if None in amounts else holds(*amounts))


def _state_and_run(state: ServerState, job: Job, member: int | None) -> tuple[JobState, Run | None]:
    """Returns the state that qstat shows, and the live run if there is one."""
    if member is None:
        if job.has_members:
            return job.state, None
        task = job.tasks[0]
        if task.waiting.spans:
            return job.waiting_state, None
        if task.held.spans:
            return JobState.HELD, None
    else:
        task = job.task_of(member)
        if member in task.waiting:
            return JobState.HELD if task.is_kept_back(member) else job.waiting_state, None
        if member in task.held:
            return JobState.HELD, None
    index = member or 0
    if task.running and (
        run := state.runs.get(str(RunId(job.number, task.id, index, task.next_attempt(index))))
    ):
        return run_state(run), run
    return JobState.COMPLETE, None


def _line(state: ServerState, job: Job, member: int | None, suffix: str) -> JobLine:
    if not job.has_members and job.tasks[0].waiting.spans:  # as most of a long listing do
        job_id = f"{job.number}.{suffix}" if suffix else str(job.number)
        return JobLine(job_id, job.spec.name, job.owner.user, job.queue, job.waiting_state)
    shown, run = _state_and_run(state, job, member)
    cput, begun = None, False
    if run:
        cput = usage.cput if (usage := live_usage(state, run)) else None
    elif job.has_members:
        begun = member is None and has_begun(job)
    elif (result := job.tasks[0].result) and result.usage and shown is JobState.COMPLETE:
        cput = result.usage.cput
    name = job.spec.name if member is None else job_name_of(job, member)
    return JobLine(
        job_id_of(job, suffix, member), name, job.owner.user, job.queue, shown, cput, begun
    )


def _row(state: ServerState, job: Job, member: int | None) -> JobRow:
    job_id, (shown, run) = state.id_of(job, member), _state_and_run(state, job, member)
    related = job.dependencies or job.expected_dependencies or job.number in state.index.dependants
    depend = dependencies.depend_attribute(state, job, member) if related else ""
    if job.has_members and member is None:
        status, reason = job.exit_status, comments.progress_of(state, job)
        return JobRow(job_id, job, shown, None, None, None, status, job.ended_at, reason, depend)
    index, task = member or 0, job.task_of(member)
    if not run and shown is not JobState.COMPLETE:
        reason = comments.why_waiting(state, job, member)
        return JobRow(job_id, job.for_task(task), shown, member, reason=reason, depend=depend)
    job = job.for_run(run) if run else job.for_task(task)
    if run:
        usage, reason = live_usage(state, run), comments.why_running(state, run)
        run = with_live_steps(state, run)
        return JobRow(job_id, job, shown, member, run, usage, reason=reason, depend=depend)
    if job.has_members:
        if index in task.deleted:
            status = transitions.deleted_status(state)
            reason = comments.why_deleted(state, job, index)
        else:
            status, reason = retention.run_not_kept(job, task, index)
        return JobRow(
            job_id, job, JobState.COMPLETE, member, None, None, status, job.modified_at, reason
        )
    final = task.result.usage if task.result else None
    return JobRow(
        job_id,
        job,
        JobState.COMPLETE,
        None,
        task.result,
        final,
        job.exit_status,
        job.ended_at,
        job.reason,
    )


def lacks_last_run(row: JobRow) -> bool:
    return row.member is not None and row.state is JobState.COMPLETE


def with_last_run(row: JobRow, run: Run | None) -> JobRow:
    """Adds a stored run to its row, unless the member was requeued after it and then deleted."""
    task = row.job.task_of(row.member)
    if not (run and run.obit) or run.id.attempt != task.next_attempt(run.id.member):
        return row
    status, reason = run.obit.exit_status, run.obit.reason
    return replace(
        row, run=run, usage=run.usage, exit_status=status, ended_at=run.ended_at, reason=reason
    )


def _without_secrets(job: Job) -> Job:
    """A command line may carry `-v TOKEN=...`, and a hash lets a guess at a script be checked."""
    tasks = tuple(
        replace(task, spec=replace(task.spec, script="", arguments="", command=(), definition=""))
        for task in job.tasks
    )
    spec = replace(job.spec, submit_args="")
    return replace(job, spec=spec, tasks=tasks, environment="", quota_bytes={})
