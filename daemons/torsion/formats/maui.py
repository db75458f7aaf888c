"""Writes the output of Maui's commands, and parses times as Maui writes them."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, tzinfo

from torsion.formats.explanations import node_reason_line
from torsion.formats.reasons import sentence
from torsion.formats.torque.listings.jobs import elapsed
from torsion.model.cluster.reservation import Reservation
from torsion.model.job.job import JobState
from torsion.model.job.naming import job_id_of
from torsion.model.text import one_line
from torsion.model.units import format_size, parse_duration
from torsion.protocol.client.replies import JobRow
from torsion.protocol.client.sched_queries import Explanation

NO_LIMIT = "INFINITY"
ACTIVE = (JobState.RUNNING, JobState.SUSPENDED, JobState.EXITING)
_STATES = {
    JobState.QUEUED: "Idle",
    JobState.HELD: "Hold",
    JobState.WAITING: "Deferred",
    JobState.RUNNING: "Running",
    JobState.SUSPENDED: "Suspended",
    JobState.EXITING: "Exiting",
    JobState.COMPLETE: "Completed",
}
_HOLDS = {"u": "User", "o": "Batch", "s": "System"}
_WHEN = re.compile(
    r"(?:([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2}))?)?)?"
    r"(?:_([0-9]{1,2})(?:/([0-9]{1,2})(?:/([0-9]{2}|[0-9]{4}))?)?)?"
)


def span(seconds: float) -> str:
    minutes, second = divmod(abs(round(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    front = f"{days}:{hour:02d}" if days else str(hour or "00")
    return f"{'-' * (round(seconds) < 0)}{front}:{minute:02d}:{second:02d}"


def date(at: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(at, zone).ctime()[:19]


def parse_time(text: str, now: datetime) -> float:
    """`+duration`, `[HH[:MM[:SS]]][_MO[/DD[/YY]]]` or ISO 8601. Raises ValueError.

    What is left out at the large end means the next such time: tomorrow, or next year.
    """
    if text.startswith("+"):
        return now.timestamp() + parse_duration(text[1:])
    if re.match("[0-9]{4}-", text):
        at = datetime.fromisoformat(text)
        return at.replace(tzinfo=at.tzinfo or now.tzinfo).timestamp()
    if not text or not (match := _WHEN.fullmatch(text)):
        raise ValueError("write HH:MM, HH:MM_MO/DD, YYYY-MM-DDTHH:MM, or +DURATION from now")
    hour, minute, second, month, day, year = match.groups()
    at = now.replace(hour=int(hour or 0), minute=int(minute or 0), second=int(second or 0))
    if month:
        in_year = int(year) + 2000 * (len(year) == 2) if year else now.year
        at = at.replace(year=in_year, month=int(month), day=int(day or 1))
        if not year and at.date() < now.date():
            at = at.replace(year=in_year + 1)
    elif at < now.replace(second=0):
        at += timedelta(days=1)
    return at.replace(microsecond=0).timestamp()


def bare_id(row: JobRow) -> str:
    return job_id_of(row.job, "", row.member)


def section(title: str, last_columns: tuple[str, str]) -> str:
    columns = _columns("JOBNAME", "USERNAME", "STATE", "PROC", *last_columns)
    return f"{title}\n{columns}\n"


def active_line(row: JobRow, now: float, zone: tzinfo) -> str:
    request = row.job.request
    left = span(request.walltime - elapsed(row, now)) if request.walltime else NO_LIMIT
    return _line(row, _STATES[row.state], left, date(row.run.started_at if row.run else now, zone))


def waiting_line(row: JobRow, state: JobState, zone: tzinfo) -> str:
    walltime = row.job.request.walltime
    limit = span(walltime) if walltime else NO_LIMIT
    return _line(row, _STATES[state], limit, date(row.job.queued_at, zone))


def activity(jobs: int, slots: tuple[int, int], nodes: tuple[int, int]) -> str:
    """The summary line of showq. Each pair is the number in use and the total."""

    def use(used: int, total: int, noun: str) -> str:
        return f"{used:4d} of {total:4d} {noun + ' Active':17} ({100 * used / (total or 1):.2f}%)"

    count = f"{jobs:6d} Active Job{' ' if jobs == 1 else 's'}"
    return f"\n{count}    {use(*slots, 'Processors')}\n{'':22}{use(*nodes, 'Nodes')}\n"


def job_report(
    row: JobRow, explanation: Explanation | None, now: float, zone: tzinfo, by_node: bool
) -> str:
    """The output of checkjob."""
    lines = [f"checking job {bare_id(row)}", "", *_facts(row, now, zone)]
    if explanation and explanation.place:
        lines.append(
            f"PE:  {row.job.request.slots:.2f}  StartPriority:  {round(explanation.priority)}"
        )
    reason = (explanation and explanation.reason) or row.reason
    if reason:
        text = sentence(reason, zone)
        waits = text.startswith("Not Running: ")
        lines.append(f"job cannot run  ({text.partition(': ')[2]})" if waits else f"Note: {text}")
    if explanation and explanation.node_reasons and by_node:
        lines += ["", "Detailed Node Availability Information:", ""]
        lines += [
            node_reason_line(node_reason, zone, len(node_reason.nodes))
            for node_reason in explanation.node_reasons
        ]
    return "".join(f"{one_line(text)}\n" for text in lines)


def start_report(row: JobRow, start: float, now: float, zone: tzinfo) -> str:
    """The output of showstart."""
    request = row.job.request
    length = span(request.walltime) if request.walltime else NO_LIMIT
    lines = [
        f"job {bare_id(row)} requires {request.slots} proc{'s' * (request.slots > 1)} for {length}",
        f"Earliest start in      {span(start - now):>11} on {date(start, zone)}",
    ]
    if request.walltime:
        end = start + request.walltime
        lines.append(f"Earliest completion in {span(end - now):>11} on {date(end, zone)}")
    return "\n".join([*lines, "Best Partition: DEFAULT", ""])


def reservation_table(
    reservations: Iterable[Reservation], np: dict[str, int], now: float, zone: tzinfo, nodes: bool
) -> Iterator[str]:
    layout = "{:18} {:>5} {} {:>11} {:>11} {:>11} {:>9}    {}\n"
    yield "Reservations\n\n"
    yield layout.format(
        "ReservationID", "Type", "S", "Start", "End", "Duration", "N/P", "StartTime"
    )
    yield "\n"
    count = 0
    for each in sorted(reservations, key=lambda each: (each.start, each.name)):
        count += 1
        length = span(each.end - each.start) if each.end and each.start else NO_LIMIT
        end = span(each.end - now) if each.end else NO_LIMIT, length
        size = f"{len(each.nodes)}/{sum(each.slots_on(np.get(node, 0)) for node in each.nodes)}"
        # A standing reservation with no times has always held.
        start = (span(each.start - now), date(each.start, zone)) if each.start else ("-", "-")
        yield layout.format(each.name, "User", "-", start[0], *end, size, start[1])
        lists = {"user": each.users, "group": each.groups, "account": each.accounts}
        admitted = (
            f"{k} {name}" for k, v in (lists | {"queue": each.queues}).items() for name in v
        )
        yield one_line(f"    Admits: {', '.join(admitted) or 'nobody (maintenance)'}") + "\n"
        if each.recurrence:
            yield f"    Recurs: {each.recurrence}\n"
        if each.partial:
            taken = {
                "slots": each.slots,
                "gpus": each.gpus,
                "mem": each.memory and format_size(each.memory),
            }
            yield f"    Of each node: {', '.join(f'{k}={v}' for k, v in taken.items() if v)}\n"
        if nodes:
            yield f"    Nodes: {' '.join(each.nodes)}\n"
    yield f"\n{count} reservation{'' if count == 1 else 's'} located\n"


def _facts(row: JobRow, now: float, zone: tzinfo) -> Iterator[str]:
    job, request = row.job, row.job.request
    run = row.run if row.state in (*ACTIVE, JobState.COMPLETE) else None
    account = f"  account:{job.spec.account}" if job.spec.account else ""
    yield f"State: {_STATES[row.state]}"
    who = f"user:{job.owner.user}  group:{job.group}{account}"
    yield f"Creds:  {who}  class:{job.queue}  qos:DEFAULT"
    limit = span(request.walltime) if request.walltime else NO_LIMIT
    yield f"WallTime: {span(elapsed(row, now) if run else 0)} of {limit}"
    yield f"SubmitTime: {date(job.created_at, zone)}"
    if run:
        yield f"StartTime: {date(run.started_at, zone)}"
    yield from ("", f"Total Tasks: {request.slots}", "")
    for number, chunk in enumerate(request.chunks):
        yield f"Req[{number}]  TaskCount: {chunk.count * chunk.slots}  Partition: DEFAULT"
        yield f"Features: {''.join(f'[{label}]' for label in chunk.labels) or '[NONE]'}"
    if run:
        yield from ("Allocated Nodes:", "".join(f"[{p.node}:{len(p.slots)}]" for p in run.parts))
    yield from ("", f"IWD: {job.spec.init_dir or '[NONE]'}")
    if request.reservation:
        yield f"Reservation '{request.reservation}'"
    if holds := [_HOLDS[kind] for kind in job.hold_types if kind in _HOLDS]:
        yield f"Holds:    {'  '.join(holds)}"


def _line(row: JobRow, state: str, time: str, since: str) -> str:
    return _columns(bare_id(row), row.job.owner.user, state, row.job.request.slots, time, since)


def _columns(job: str, user: str, state: str, slots: int | str, time: str, since: str) -> str:
    return one_line(f"{job:18} {user:>8} {state:>10} {slots:>5} {time:>11}  {since:>19}") + "\n"
