"""Lists a job's attributes for `qstat -f`, in Torque's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import lru_cache

from msgspec.structs import asdict

from torsion.formats.reasons import sentence
from torsion.formats.torque.accounting import gpus_used
from torsion.formats.torque.listings.documents import Attributes, Value
from torsion.model.job.job import Job, JobState
from torsion.model.job.naming import job_name_of, stream_path_of, subtask_id_of
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import Run
from torsion.model.resources.request import ResourceRequest
from torsion.model.units import format_duration, format_size
from torsion.protocol.client.job_summary import counts_of, has_begun
from torsion.protocol.client.replies import JobLine, JobListing, JobRow

_PRO_NAMES = {
    "exit_status": "Exit_status",
    "submit_args": "Submit_arguments",
    "start_time": "stime",
    "start_count": "run_count",
    "comp_time": "obittime",
    "job_array_id": "array_index",
    "job_array_request": "array_indices_submitted",
}
# PBS Pro's usual substate for each state.
_SUBSTATES = {
    JobState.QUEUED: 10,
    JobState.HELD: 20,
    JobState.WAITING: 30,
    JobState.RUNNING: 42,
    JobState.SUSPENDED: 43,
    JobState.EXITING: 51,
    JobState.COMPLETE: 92,
}


@dataclass(frozen=True)
class ListingOptions:
    """How one reader wants jobs shown."""

    zone: tzinfo
    pro: bool = False  # PBS Pro's dialect throughout
    json: bool = False  # only PBS Pro has JSON, so its readers expect F and Exit_status
    epochs: bool = False  # times as seconds, as in XML

    @property
    def pro_attributes(self) -> bool:
        return self.pro or self.json

    def letter(self, row: JobRow) -> str:
        if row.state is JobState.COMPLETE and self.pro_attributes:
            return "X" if self.pro and row.member is not None and not row.job.ended else "F"
        return "B" if self.pro and is_summary(row) and has_begun(row.job) else row.state.value

    def letter_of_line(self, line: JobLine) -> str:
        if self.pro and line.state is JobState.COMPLETE:
            return "F"
        return "B" if self.pro and line.begun else line.state

    def time(self, at: float) -> str | int | None:
        if not at:
            return None
        return int(at) if self.epochs else _local_time(int(at), self.zone)


@lru_cache(maxsize=4096)
def _local_time(at: int, zone: tzinfo) -> str:
    return datetime.fromtimestamp(at, zone).ctime()


def is_summary(row: JobRow) -> bool:
    return row.member is None and row.job.has_members


def summary_of(member: JobRow) -> JobRow:
    job = member.job
    whole = member.id.replace(f"[{member.member}]", "[]" if job.array else "")
    return JobRow(whole, job, job.state, exit_status=job.exit_status, ended_at=job.ended_at)


def members_of(summary: JobRow) -> Iterator[JobRow]:
    """Rows that hold only what the summary knows of each member: its state."""
    job, task = summary.job, summary.job.tasks[0]
    for member in task.spec.members:
        if member in task.waiting:
            state = JobState.HELD if task.is_kept_back(member) else job.waiting_state
        elif member in task.held:
            state = JobState.HELD
        elif any(member in ended for ended in (task.succeeded, task.failed, task.deleted)):
            state = JobState.COMPLETE
        else:
            state = JobState.RUNNING
        yield JobRow(summary.id.replace("[]", f"[{member}]"), job, state, member)


def brief_attributes(row: JobRow, options: ListingOptions) -> Attributes:
    return [
        ("Job_Name", job_name_of(row.job, row.member)),
        ("Job_Owner", f"{row.job.owner.user}@{row.job.submit_host}"),
        ("job_state", options.letter(row)),
        ("queue", row.job.queue),
    ]


def member_attributes(row: JobRow, options: ListingOptions) -> Attributes:
    """For a row from `members_of`. In PBS Pro no job is listed without its resources."""
    return [*brief_attributes(row, options), *(_requested(row.job, options) if options.pro else ())]


def job_attributes(row: JobRow, page: JobListing, options: ListingOptions) -> Attributes:
    job, spec, run, time = row.job, row.job.spec, row.run, options.time
    name, owner, state, queue = brief_attributes(row, options)
    # A command line can hold the same secrets as the variables: -v TOKEN=...
    readable = job.number in page.readable
    has_files = job.origin.has_output_files
    every: list[tuple[str, Value | None]] = [
        name,
        owner,
        *_usage(row, options),
        state,
        queue,
        ("server", page.server),
        ("Account_Name", spec.account),
        ("Checkpoint", spec.checkpoint),
        ("ctime", time(job.created_at)),
        ("depend", row.depend),
        ("Error_Path", stream_path_of(job, "e", row.member) if has_files else None),
        ("exec_host", run.exec_host if run else None),
        ("exec_vnode", _exec_vnode(run) if run and options.pro_attributes else None),
        ("exec_gpus", run.exec_gpus if run else None),
        ("Execution_Time", time(spec.not_before)),
        ("group_list", spec.group),
        ("Hold_Types", _hold_types(row)),
        ("interactive", "True" if spec.interactive else None),
        ("Join_Path", spec.join),
        ("Keep_Files", spec.keep),
        ("Mail_Points", spec.mail_points),
        ("Mail_Users", ",".join(spec.mail_users)),
        ("mtime", time(job.modified_at)),
        ("Output_Path", stream_path_of(job, "o", row.member) if has_files else None),
        ("Priority", spec.priority),
        ("qtime", time(job.queued_at)),
        ("Rerunable", str(spec.rerunnable)),
        *_requested(job, options),
        ("session_id", (run and run.session) or None),
        ("substate", _SUBSTATES[row.state] if options.pro_attributes else None),
        ("Shell_Path_List", ",".join(spec.shells)),
        ("stagein", ",".join(spec.stage_in)),
        ("stageout", ",".join(spec.stage_out)),
        ("Variable_List", _variables(row, page) if readable else None),
        ("euser", job.owner.user),
        ("egroup", job.group),
        ("queue_type", "E"),
        ("comment", sentence(row.reason, options.zone) if row.reason else None),
        ("etime", time(job.eligible_at)),
        ("exit_status", row.exit_status),
        ("submit_args", spec.submit_args if readable else None),
        ("job_array_id", row.member),
        *(
            _task_attributes(row)
            if job.composed
            else _array_attributes(job)
            if is_summary(row)
            else ()
        ),
        ("umask", None if spec.umask is None else f"{spec.umask:04o}"),
        ("start_time", time(run.started_at if run else job.started_at * is_summary(row))),
        _remaining(row, page.now),
        ("start_count", run.id.attempt if run else None),
        ("fault_tolerant", str(spec.fault_tolerant)),
        ("comp_time", time(row.ended_at)),
        ("job_radix", 0),
        ("total_runtime", f"{elapsed(row, page.now):.6f}" if run and row.ended_at else None),
        ("node_exclusive", "True" if spec.exclusive else None),
        ("submit_host", job.submit_host),
        ("init_work_dir", spec.init_dir or spec.workdir),
        ("job_arguments", job.tasks[0].spec.arguments if readable and job.tasks else None),
        ("kill_delay", spec.kill_delay),
        ("project", spec.project),
        ("x", ";".join(spec.hints)),
        ("request_version", 1),
    ]
    shown = [(key, value) for key, value in every if value is not None and value != ""]
    if options.pro_attributes:
        return [(_PRO_NAMES.get(key, key), value) for key, value in shown]
    return shown


def elapsed(row: JobRow, now: float) -> float:
    if row.run is None:
        return 0.0
    return max(0.0, (row.run.ended_at or row.ended_at or now) - row.run.started_at)


def _hold_types(row: JobRow) -> str:
    held_alone = row.member is not None and row.member in row.job.task_of(row.member).held
    holds = row.job.hold_types
    if row.member is not None and row.member in row.job.task_of(row.member).gated:
        return f"{holds.strip('sn')}s"
    return f"u{holds.strip('un')}" if held_alone else holds


def _usage(row: JobRow, options: ListingOptions) -> Attributes:
    if row.usage is None:
        return []
    used: Attributes = [
        ("resources_used.cput", format_duration(row.usage.cput)),
        ("resources_used.energy_used", 0),  # not measured; Torque too gives 0 on most machines
        ("resources_used.mem", f"{row.usage.mem // 1024}kb"),
        ("resources_used.vmem", f"{row.usage.vmem // 1024}kb"),
        ("resources_used.walltime", format_duration(row.usage.walltime)),
        *gpus_used(row.usage).items(),
    ]
    if options.pro_attributes:
        percent = round(100 * row.usage.cput / max(row.usage.walltime, 1))
        slots = sum(len(part.slots) for part in row.run.parts) if row.run else row.job.request.slots
        used += [("resources_used.cpupercent", percent), ("resources_used.ncpus", slots)]
    return used


def _requested(job: Job, options: ListingOptions) -> Attributes:
    resources = job.spec.resources
    if options.pro_attributes:
        every = _pro_resources(job.request) | resources
        return [(f"Resource_List.{name}", every[name]) for name in sorted(every)]
    asked: Attributes = [(f"Resource_List.{name}", value) for name, value in resources.items()]
    if "select" in resources and "ncpus" not in resources:
        asked.append(("Resource_List.ncpus", job.request.slots))
    if ("nodes" in resources or "select" in resources) and "nodect" not in resources:
        asked.append(("Resource_List.nodect", job.request.pieces))
    return asked


def _pro_resources(request: ResourceRequest) -> dict[str, str]:
    """What PBS Pro adds to every job, however it was asked for. Parsers count on these."""
    chunks = (
        f"{chunk.count}:{_pro_chunk(chunk.slots, chunk.memory, chunk.gpus)}"
        for chunk in request.chunks
    )
    added = {
        "ncpus": str(request.slots),
        "nodect": str(request.pieces),
        "place": request.arrangement + (":excl" if request.exclusive else ""),
        "select": "+".join(chunks),
    }
    if request.memory:
        added["mem"] = format_size(request.memory)
    if request.gpus:
        added["ngpus"] = str(request.gpus)
    return added


def _pro_chunk(slots: int, memory: int, gpus: int) -> str:
    amounts = {"ncpus": slots, "mem": memory and format_size(memory), "ngpus": gpus}
    return ":".join(f"{name}={amount}" for name, amount in amounts.items() if amount)


def _exec_vnode(run: Run) -> str:
    return "+".join(
        f"({part.node}:{_pro_chunk(len(part.slots), part.memory, len(part.gpus))})"
        for part in run.parts
    )


def _variables(row: JobRow, page: JobListing) -> dict[str, str]:
    job = row.job
    variables = {}
    if job.array and row.member is not None:
        variables["PBS_ARRAY_INDEX" if job.array.pro else "PBS_ARRAYID"] = str(row.member)
    variables["PBS_O_QUEUE"] = job.first_queue or job.queue
    for name, value in page.environments.get(job.environment, {}).items():
        variables[name.decode(errors="backslashreplace")] = value.decode(errors="backslashreplace")
    variables["PBS_O_WORKDIR"] = job.spec.workdir
    variables["PBS_O_HOST"] = job.submit_host
    variables["PBS_O_SERVER"] = page.server
    return variables


def _array_attributes(job: Job) -> Attributes:
    """Lists an array's members by state, as ranges for `qsub -t`, `qdel -t` or `qrerun -t`."""
    task = job.tasks[0]
    groups: dict[str, Ranges] = {
        "queued": task.waiting,
        "held": task.held,
        "running": task.spec.members,
        "succeeded": task.succeeded,
        "failed": task.failed,
        "deleted": task.deleted,
    }
    for others in (task.waiting, task.held, task.succeeded, task.failed, task.deleted):
        groups["running"] -= others
    if job.waiting_state is JobState.HELD:
        groups["queued"], groups["held"] = Ranges(), task.waiting | task.held
    counts = " ".join(f"{name.title()}:{len(members)}" for name, members in groups.items())
    return [
        ("job_array_request", str(job.array)),
        ("array_state_count", counts),
        *((f"array_indices_{name}", str(members)) for name, members in groups.items()),
    ]


def _task_attributes(row: JobRow) -> list[tuple[str, Value | None]]:
    """The attributes that only a job from `job new` has."""
    job, spec = row.job, row.job.spec
    if row.member is not None:
        return [("task_id", subtask_id_of(job, row.member))]
    counts = asdict(counts_of(job.tasks))
    del counts["held"]  # These are among the queued, and `counts_of` does not tell them apart.
    return [
        ("task_count", len(job.tasks)),
        ("task_state_count", " ".join(f"{name.title()}:{n}" for name, n in counts.items())),
        ("max_cores", spec.max_cores or None),
        ("job_runtime", format_duration(spec.runtime) if spec.runtime else None),
    ]


def _remaining(row: JobRow, now: float) -> tuple[str, int | None]:
    walltime = row.job.request.walltime if row.run else 0
    if row.state is not JobState.RUNNING or not walltime:
        return "Walltime.Remaining", None
    left = walltime - int(elapsed(row, now))
    return ("Walltime.Remaining", left) if left >= 0 else ("Walltime.Exceeded", -left)
