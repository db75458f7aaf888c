"""Writes the explanation of one job that `torsion why` prints."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from math import floor

from torsion.formats.job_use import JobUse, use_lines
from torsion.formats.reasons import words
from torsion.formats.torque.listings.jobs import elapsed
from torsion.model.errors import listed
from torsion.model.job.job import JobState
from torsion.model.job.naming import job_name_of, stream_path_of, subtask_id_of
from torsion.model.job.step import OTHER_STEPS, Step
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason
from torsion.model.text import one_line
from torsion.model.units import format_duration, format_size
from torsion.protocol.client.replies import JobRow
from torsion.protocol.client.sched_queries import Certainty, Estimate, Explanation, NodeReason

_STATES = {
    JobState.QUEUED: "is waiting",
    JobState.HELD: "is held",
    JobState.WAITING: "is waiting for its start time",
    JobState.RUNNING: "is running",
    JobState.SUSPENDED: "is suspended",
    JobState.EXITING: "is ending",
    JobState.COMPLETE: "has finished",
}
_POINTS = {
    "queue": "the queue's Priority",
    "qos": "its service level",
    "job": "qsub -p",
    "age": "time waited",
    "expansion": "time waited, against its walltime",
    "size": "size",
    "overdue": "being overdue, which makes up for fair share and its walltime",
}
_ESTIMATES = {
    Certainty.BOOKED: "by {} unless it is overtaken; room is kept for it",
    Certainty.FORECAST: "about {}, if the jobs ahead use their whole walltimes",
    Certainty.AT_LEAST: "not before {}, unless jobs end early",
    Certainty.OPEN_ENDED: "unknown, since jobs that it waits for have no walltime",
}
_WAITING = (JobState.QUEUED, JobState.HELD, JobState.WAITING)
# The advice of these kinds leads to `torsion why` itself.
_AT_A_LIMIT = (
    ReasonKind.OVER_TIME,
    ReasonKind.OVER_MEMORY,
    ReasonKind.MEMORY_RAN_OUT,
    ReasonKind.TOTAL_CPUT_EXCEEDED,
)
# The advice of these kinds is to rerun, which would run into the same limit, and revive no job.
_REMEDIED = (
    ReasonKind.ARRAY_WITH_FAILURES,
    ReasonKind.TASKS_WITH_FAILURES,
    ReasonKind.FIRST_FAILURE,
    ReasonKind.DEPENDENCY_AWAITS_RERUN,
)
_REQUEUES = (ReasonKind.PREEMPTED, ReasonKind.REQUEUED)
_NAMED_NODES = 8
_SHOWN_STEPS = 5

Line = tuple[str, str]  # a label, which is empty on a continuation line, and its text


def explain_job(
    row: JobRow,
    reason: Reason | None,
    explanation: Explanation | None,
    now: float,
    zone: tzinfo | None,
    use: JobUse | None = None,
    remedies: Sequence[str] = (),
    failures: Sequence[JobRow] = (),
) -> str:
    """`explanation` is what the scheduler adds about a job that may start.

    `remedies` have whole commands, so they take the place of a reason's general advice to rerun.
    `failures` are some of the job's members that failed.
    """
    job, lines, advice = row.job, list[Line](), list(remedies)
    if reason and reason.kind != ReasonKind.STARTED:
        cause, way_out = words(reason, zone)
        lines.append(("Cause", cause.removeprefix("Not Running: ")))
        replaced = reason.kind in _AT_A_LIMIT or (remedies and reason.kind in _REMEDIED)
        if way_out and not replaced:
            advice.insert(0, way_out)
    lines += _under("Failed", _causes_of(failures, zone))
    lines += _under("What helps", advice)
    if requeued := _why_requeued(row):
        lines.append(("Last run", words(requeued, zone).cause))
    if job.spec.resources:
        lines.append(("Asks for", ",".join(f"{k}={v}" for k, v in job.spec.resources.items())))
    if explanation and explanation.place:
        lines += _queue_position(explanation, now, zone)
    lines += _run(row, now, zone)
    if use and use.measured == 1 and not row.run:  # A job of one task has no run of its own.
        times = f"walltime {format_duration(use.walltime.most)}"
        times += f", CPU time {format_duration(use.cput.most)}"
        lines.append(("Used", f"{times}, memory {format_size(use.mem.most)}"))
    if use:
        lines += use_lines(job, use)
    if row.run and row.state not in _WAITING:
        lines += _under("Steps", _steps(row.run.steps))
    lines += _end(row, zone)
    heading = f"Job {row.id} ({job_name_of(job, row.member)}, {job.owner.user}, queue {job.queue})"
    body = (f"  {label + ':' * bool(label):12}{text}" for label, text in lines)
    return "".join(f"{one_line(text)}\n" for text in (f"{heading} {_STATES[row.state]}.", *body))


def _why_requeued(row: JobRow) -> Reason | None:
    """An array keeps only its latest cause, which may be that of another member."""
    job = row.job
    if row.state not in _WAITING or not job.reason or job.reason.kind not in _REQUEUES:
        return None
    has_run = row.member is None or job.task_of(row.member).next_attempt(row.member) > 1
    return job.reason if has_run else None


def _under(label: str, texts: Iterable[str]) -> list[Line]:
    return [("" if position else label, text) for position, text in enumerate(texts)]


def _causes_of(members: Sequence[JobRow], zone: tzinfo | None) -> Iterator[str]:
    for row in members:
        if row.reason and row.member is not None:
            name = subtask_id_of(row.job, row.member) if row.job.composed else row.id
            yield f"{name}: {words(row.reason, zone).cause}"


def _steps(steps: Sequence[Step]) -> Iterator[str]:
    """Those that failed come first."""
    numbered = [step for step in steps if step.number != OTHER_STEPS]
    for step in sorted(numbered, key=lambda each: not each.status)[:_SHOWN_STEPS]:
        outcome = f"exit status {step.status}" if step.ended_at else "running"
        used = f"CPU time {format_duration(step.cput)}"
        if step.mem:  # A short step may end before its memory is sampled.
            used += f", memory {format_size(step.mem)}"
        yield f"{step.number} ({step.name}): {outcome}{step.end and f' ({step.end})'}, {used}"
    if len(steps) > _SHOWN_STEPS:
        yield "and more"


def node_reason_line(node_reason: NodeReason, zone: tzinfo | None, most: int = _NAMED_NODES) -> str:
    names = node_reason.nodes[:most]
    more = f" and {node_reason.count - len(names)} more" if node_reason.count > len(names) else ""
    return f"{', '.join(names)}{more}: {words(node_reason.reason, zone).cause}"


def _queue_position(explanation: Explanation, now: float, zone: tzinfo | None) -> Iterator[Line]:
    if explanation.estimate:
        yield "Start", estimate_text(explanation.estimate, now, zone)
    yield (
        "In line",
        f"{explanation.place} of {explanation.line}, with priority {round(explanation.priority)}",
    )
    parts = [*explanation.points.values(), *(share.points for share in explanation.shares)]
    whole = iter(_rounded(parts, round(explanation.priority)))
    for part in explanation.points:
        if (points := next(whole)) or part == "age":
            yield "", f"{points:+8} for {_POINTS.get(part, part)}"
    for share in explanation.shares:
        use = f"{share.percent:.1f}% of recent use, against a target of {share.target:.1f}%"
        yield "", f"{next(whole):+8} for fair share: {share.kind} {share.name} has {use}"
    for position, node_reason in enumerate(explanation.node_reasons):
        yield "" if position else "Nodes", node_reason_line(node_reason, zone)


def _rounded(parts: list[float], total: int) -> list[int]:
    """Rounds the parts so that they add up to `total`: those with the largest fractions go up."""
    whole = [floor(part) for part in parts]
    by_fraction = sorted(range(len(parts)), key=lambda index: whole[index] - parts[index])
    for index in by_fraction[: total - sum(whole)]:
        whole[index] += 1
    return whole


def estimate_text(estimate: Estimate, now: float, zone: tzinfo | None) -> str:
    left = format_duration(max(0, estimate.start_at - now))
    return _ESTIMATES[estimate.certainty].format(f"{_time(estimate.start_at, zone)} (in {left})")


def _run(row: JobRow, now: float, zone: tzinfo | None) -> Iterator[Line]:
    request = row.job.request
    if row.run and row.state not in _WAITING:
        hosts = listed((part.node for part in row.run.parts), _NAMED_NODES)
        yield "Started", f"{_time(row.run.started_at, zone)} on {hosts}"
        limit = f" of {format_duration(request.walltime)}" if request.walltime else ""
        used = [f"walltime {format_duration(elapsed(row, now))}{limit}"]
        if row.usage and row.usage.mem:  # none until its node first reports
            given = sum(part.memory for part in row.run.parts)  # A rerun may have asked for more.
            limit = f" of {format_size(given)}" if given else ""
            used.append(f"CPU time {format_duration(row.usage.cput)}")
            used.append(f"memory {format_size(row.usage.mem)}{limit}")
        yield "Used", ", ".join(used)


def _end(row: JobRow, zone: tzinfo | None) -> Iterator[Line]:
    if row.state is JobState.COMPLETE:
        status = "" if row.exit_status is None else f", with exit status {row.exit_status}"
        yield "Ended", _time(row.ended_at, zone) + status
        if not row.job.origin.has_output_files and row.member is not None:
            yield "Output", f"task view {subtask_id_of(row.job, row.member)}"
        elif row.run and not row.job.spec.interactive:
            stream = "o" if row.job.spec.join == "oe" else "e"
            yield "Errors", stream_path_of(row.job, stream, row.member)
    yield "History", f"tracejob '{row.id}'" if "[" in row.id else f"tracejob {row.id}"


def _time(at: float, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(at, zone).strftime("%a %b %d %H:%M:%S")
