"""Works out how each member of a series differs from the first. It does no I/O."""

from msgspec.structs import replace

from torsion.model.job.job import Job
from torsion.model.job.naming import filled_path, job_id_of, job_name_of, stream_path_of
from torsion.model.job.task import Task
from torsion.mom.launch.launch_spec import launch_spec_of, member_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.protocol.mom import Launch, StartRun
from torsion.protocol.supervisor import LaunchSpec, SeriesSpec

_MOST_COMMAND_BYTES = 1 << 20  # of all the members together, since their supervisor holds them


def launch_spec_with_series(node: NodeConfig, start: StartRun, now: float) -> LaunchSpec:
    """`now` is on the monotonic clock, which all of the node's processes share."""
    spec, series = launch_spec_of(node, start), start.launch.run.series
    if series is None:
        return spec
    most = _MOST_COMMAND_BYTES // (1 + len(start.definition.command if start.definition else ""))
    job = _job_of(start.launch)
    members = tuple(
        member_spec_of(node, _launch_of(node, start, job, member), start.definition)
        for member in series.members.head(most)
    )
    return replace(spec, series=SeriesSpec(members, now + series.seconds, series.report_seconds))


def _job_of(launch: Launch) -> Job:
    """As much of the job as its members' names and paths depend on."""
    number, tasks = launch.run.id.job, (Task(launch.task),)
    return Job(
        number, launch.owner, launch.submit_host, launch.queue, launch.spec, tasks, "", 0, 0, 0, 0,
        composed=bool(launch.task.definition),
    )  # fmt: skip


def _launch_of(node: NodeConfig, start: StartRun, job: Job, member: int) -> Launch:
    """What the server would have sent for that member."""
    first, spec = start.launch, start.launch.spec
    if start.input_path:
        spec = replace(spec, input_path=filled_path(job, start.input_path, member, node.host))
    has_files = not start.definition  # A task's own definition names its files.
    return replace(
        first,
        run=replace(first.run, id=first.run.id.of_member(member)),
        job_id=job_id_of(job, first.parent_id.partition(".")[2], member),
        job_name=job_name_of(job, member),
        spec=spec,
        output_path=stream_path_of(job, "o", member, node.host) if has_files else "",
        error_path=stream_path_of(job, "e", member, node.host) if has_files else "",
    )
