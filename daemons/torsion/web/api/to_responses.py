"""Turns the server's views into the API's responses, which stay the same when the views change."""

from datetime import UTC, datetime
from typing import Any

from torsion.client import work
from torsion.client.bodies import Why
from torsion.formats.reasons import quotation, words
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason
from torsion.protocol.client import task_views
from torsion.web.api.zones import READER_ZONE


def moment(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


def moment_if(at: float) -> datetime | None:
    return moment(at) if at else None


def why(reason: Reason | None) -> Why | None:
    if reason is None:
        return None
    if reason.kind == ReasonKind.ARRAY_WAITS:  # The rest of this reason is counts, for qstat.
        cause, _, advice = quotation(reason, "cause", READER_ZONE.get()).partition("; ")
    else:
        cause, advice = words(reason, READER_ZONE.get())
    return Why(kind=reason.kind, cause=cause.removeprefix("Not Running: "), advice=advice)


def output_text(data: bytes) -> str:
    return data.decode(errors="replace")


def texts_of(source: TaskDefinition | task_views.SubtaskView) -> dict[str, Any]:
    return _copy_fields(source, "name command workdir stdin stdout stderr")


def accepted(view: task_views.JobAccepted) -> work.Accepted:
    return work.Accepted(job_id=view.job, task_ids=list(view.tasks), warnings=list(view.warnings))


def job(view: task_views.JobView) -> work.Job:
    return work.Job(
        **_copy_fields(
            view, "kind name owner queue project account priority holds cores max_cores"
        ),
        **_progress(view),
        id=view.number,
        counts=_counts(view.counts),
        task_count=view.tasks,
        held_members=view.held_members,
        exit_status=view.exit_status,
        created_at=moment(view.created_at),
        submitted_at=moment_if(view.submitted_at),
    )


def job_detail(view: task_views.JobWithTasks, outlook: work.Outlook | None) -> work.JobDetail:
    return work.JobDetail(
        **vars(job(view.job)),
        **_copy_fields(view, "pbs_id submit_host workdir resources runtime valid_exit_codes"),
        **_copy_fields(view, "fail_on_task_failure controllable exclusive"),
        defaulted=list(view.defaulted),
        now=moment(view.now),
        nodes=list(view.nodes),
        outlook=outlook,
    )


def task(view: task_views.TaskView) -> work.Task:
    definition = view.definition
    return work.Task(
        **texts_of(definition),
        **_copy_fields(definition, "cores runtime resources environment valid_exit_codes"),
        **_progress(view),
        id=view.id,
        job_id=view.job,
        task_id=view.task,
        counts=_counts(view.counts),
        sweep=work.Range(**_copy_fields(definition.sweep, "start end step"))
        if definition.sweep
        else None,
        indices=view.indices,
        depends_on=list(definition.depends_on),
        run=subtask(view.only, with_output=False) if view.only else None,
    )


def subtask(view: task_views.SubtaskView, with_output: bool) -> work.Subtask:
    usage = None
    if used := view.usage:
        usage = work.Usage(
            wall_seconds=used.walltime, cpu_seconds=used.cput, peak_memory_bytes=used.mem
        )
    return work.Subtask(
        **texts_of(view),
        **_copy_fields(view, "id member value cores attempt exit_code walltime_limit gpus"),
        memory_limit_bytes=view.memory_limit,
        **_progress(view),
        job_id=view.job,
        task_id=view.task,
        subtask_id=view.sub,
        nodes=list(view.nodes),
        usage=usage,
        printed_bytes=view.printed,
        output=output_text(view.output) if with_output else None,
    )


def _counts(counts: task_views.MemberCounts) -> work.Counts:
    return work.Counts(**_copy_fields(counts, "queued running finished failed canceled total held"))


def _progress(
    view: task_views.JobView | task_views.TaskView | task_views.SubtaskView,
) -> dict[str, Any]:
    return {
        "state": view.phase,
        "status": view.status or task_views.Status(view.phase),
        "reason": why(view.reason),
        "started_at": moment_if(view.started_at),
        "ended_at": moment_if(view.ended_at),
    }


def _copy_fields(source: object, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}
