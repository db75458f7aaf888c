"""qhist: lists past jobs, with what they used against what they asked for."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from torsion.commands.framework.call import Call, ServerRefused, cause
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.job_use import read_use
from torsion.commands.torque.jobs.per_job import named_jobs
from torsion.formats import job_history
from torsion.formats.job_use import JobUse
from torsion.formats.torque.submission.values import parse_choice
from torsion.model.job.ids import JobRef
from torsion.model.text import one_line
from torsion.model.units import parse_count
from torsion.protocol.client.history import FindJobs
from torsion.protocol.client.replies import FoundJobs, JobListing, JobRow
from torsion.protocol.client.requests import MAX_NAMED_JOBS, ListJobs
from torsion.protocol.client.task_views import Phase

_DEFAULT_DAYS = 7
_FILTERS = ("-u", "-a", "-A", "-q", "-N", "-s", "--since", "--until")
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_ARRAYS_AT_ONCE = 16


async def qhist(call: Call, arguments: Arguments) -> int:
    layout, left = _layout(call, arguments), arguments.read("-n", partial(parse_count, least=1))
    refusals: list[ServerRefused] = []
    status, spread = 0, "-t" in arguments
    if arguments.operands:
        if given := [flag for flag in _FILTERS if flag in arguments]:
            raise UsageError(f"give either jobs or {given[0]}, not both")
        jobs, status = await named_jobs(call, "qhist", arguments.operands)
        pages = _named(call, jobs, spread, refusals)
    else:
        pages = _found(call, _query(call, arguments), spread)
    text, listed = layout.opening(), 0
    async for page in pages:
        rows = page if left is None else page[: left - listed]
        await call.out(text + layout.page(await _with_use(call, rows)))
        text, listed = "", listed + len(rows)
        if listed == left:
            break
    await call.out(text + layout.closing())
    for refusal in refusals:
        await call.err(one_line(f"qhist: {cause(refusal)}") + "\n")
        status = status or refusal.code.exit_status
    if not (listed or arguments.operands) and call.is_terminal(2):
        await call.err("qhist: no such job ended in that time; --since 30d looks further back\n")
    return status


def _layout(call: Call, arguments: Arguments) -> job_history.HistoryLayout:
    name = arguments.read("--format", lambda text: parse_choice(text, "table", "csv", "json"))
    if name == "csv" or "--csv" in arguments:
        return job_history.CsvLayout(call.zone)
    if name == "json" or "--json" in arguments:
        return job_history.JsonLayout(call.zone)
    return job_history.TableLayout(call.zone, bool(arguments.operands) and "-t" not in arguments)


def _query(call: Call, arguments: Arguments) -> FindJobs:
    def listed(flag: str) -> tuple[str, ...]:
        return tuple(each for some in arguments.read_all(flag, _items) for each in some)

    now = datetime.now(call.zone)
    since = arguments.read("--since", lambda text: _moment(text, now, whole_day=False))
    until = arguments.read("--until", lambda text: _moment(text, now, whole_day=True))
    if since is None:
        since = max(0.0, (now.timestamp() if until is None else until) - _DEFAULT_DAYS * 86400)
    if until is not None and until < since:
        raise UsageError(f"--since {arguments.value('--since')} is later than --until")
    phases = tuple(each for some in arguments.read_all("-s", _phases) for each in some)
    return FindJobs(
        users=listed("-u") or (() if "-a" in arguments else (call.caller.user,)),
        accounts=listed("-A"),
        queues=listed("-q"),
        names=tuple(arguments.values("-N")),
        phases=phases,
        ended_since=since,
        ended_before=until,
        unfinished=not all(phase.ended for phase in phases),
    )


def _items(text: str) -> list[str]:
    if not (items := [each.strip() for each in text.split(",") if each.strip()]):
        raise ValueError("the list is empty; is a shell variable unset?")
    return items


def _phases(text: str) -> list[Phase]:
    return list(map(Phase.parse, _items(text)))


def _moment(text: str, now: datetime, whole_day: bool) -> float:
    """A day with no time stands for its start, or with `whole_day` for its end."""
    typed = text.strip().lower()
    if ago := re.fullmatch(r"([0-9]{1,6}) ?([mhdw])", typed):
        return max(0.0, now.timestamp() - int(ago[1]) * _UNIT_SECONDS[ago[2]])
    if typed in _DAYS_AGO:
        typed = (now.date() - timedelta(_DAYS_AGO[typed])).isoformat()
    try:
        moment = datetime.fromisoformat(typed.upper())
        if whole_day and not re.search("[t ]", typed):
            moment += timedelta(days=1)
        return max(0.0, moment.replace(tzinfo=moment.tzinfo or now.tzinfo).timestamp())
    except (ValueError, OverflowError):
        forms = "2025-03-14, '2025-03-14 09:30', today, yesterday, or an age such as 12h, 3d or 2w"
        raise ValueError(f"'{one_line(text[:40])}' is not a time; write {forms}") from None


async def _found(call: Call, query: FindJobs, spread: bool) -> AsyncIterator[list[JobRow]]:
    while True:
        page = await call.ask(query, FoundJobs)
        if spread and page.rows:
            async for rows in _named(call, [JobRef(row.job.number) for row in page.rows], True, []):
                yield rows
        else:
            yield page.rows
        if page.cursor is None:
            return
        query = replace(query, cursor=page.cursor)


async def _named(
    call: Call, jobs: Sequence[JobRef], spread: bool, refusals: list[ServerRefused]
) -> AsyncIterator[list[JobRow]]:
    for first in range(0, len(jobs), MAX_NAMED_JOBS):
        query = ListJobs(tuple(jobs[first : first + MAX_NAMED_JOBS]), members=spread)
        while True:
            page = await call.ask(query, JobListing)
            refusals += map(ServerRefused, page.refusals)
            yield _with_whole_jobs(page.rows) if spread else page.rows
            if page.cursor is None:
                break
            query = replace(query, cursor=page.cursor)


def _with_whole_jobs(rows: list[JobRow]) -> list[JobRow]:
    """Only a job's first row on a page says which of its members failed."""
    tasks = {row.job.number: row.job.tasks for row in reversed(rows)}
    return [replace(row, job=replace(row.job, tasks=tasks[row.job.number])) for row in rows]


async def _with_use(call: Call, rows: list[JobRow]) -> list[job_history.Entry]:
    """Only an array needs more requests, so only those are worth sending side by side."""
    arrays = [row for row in rows if row.member is None and row.job.has_members]
    uses: dict[str, JobUse | None] = {}
    for first in range(0, len(arrays), _ARRAYS_AT_ONCE):
        some = arrays[first : first + _ARRAYS_AT_ONCE]
        found = await asyncio.gather(*(read_use(call.ask, row) for row in some))
        uses |= {row.id: use for row, use in zip(some, found, strict=True)}
    return [
        (row, uses[row.id] if row.id in uses else await read_use(call.ask, row)) for row in rows
    ]


COMMANDS = (
    Command(
        name="qhist",
        summary="list past jobs, and what they used",
        operands="[JOB...]",
        description=f"""\
Lists your jobs that ended in the last {_DEFAULT_DAYS} days, latest first. Each has its exit
status, its wait, and the walltime, cores and memory that it used beside what it asked for. CPU is
the share of its cores' time that it kept busy, and Busy is the same for its GPUs.

An array's row has the median wait of its tasks, and the most walltime and memory of any. Beneath
it are their spread and a suggested request. A job that is named gets a suggestion too.

TIME is a date such as 2025-03-14 or '2025-03-14 09:30', today, yesterday, or an age such as 12h,
3d or 2w. A date with no time includes all of that day.""",
        options=(
            Option("-u --user", "these users' jobs, in place of your own", "USERS"),
            Option("-a --all", "every user's jobs"),
            Option("-A --account", "only those charged to these accounts", "ACCOUNTS"),
            Option("-q --queue", "only those in these queues", "QUEUES"),
            Option("-N --name", "only those with this name, which may have * and ?", "NAME"),
            Option(
                "-s --state",
                "only those in these states: finished, failed, canceled, running or queued",
                "STATES",
                ("finished", "failed", "canceled", "running", "queued"),
            ),
            Option(
                "--since", "ended at this time or later (default: a week before the end)", "TIME"
            ),
            Option("--until", "ended by this time (default: now)", "TIME"),
            Option("-n --limit", "at most this many rows", "COUNT"),
            Option("-t --tasks", "a row for each task of an array"),
            Option(
                "--format", "table (the default), csv or json", "FORMAT", ("table", "csv", "json")
            ),
            Option("--csv", "the same as --format csv"),
            Option("--json", "the same as --format json"),
        ),
        exclusive=(("-u", "-a"), ("--format", "--csv", "--json")),
        examples=(
            ("qhist", "List your jobs of the last week."),
            ("qhist -s failed --since yesterday", "List what failed since yesterday morning."),
            ("qhist 42", "Show the spread of an array's use, and a request that would fit."),
            ("qhist -a -A chem --since 30d --csv", "Export a month of an account's jobs."),
        ),
        run=qhist,
    ),
)
