"""The ids, names and output paths by which users know a job and its members."""

from torsion.model.job.job import Job


def subtask_id_of(job: Job, member: int) -> str:
    """`JOB.TASK[.SUB]`, in a composed job."""
    task = job.task_of(member)
    sub = f".{member - task.spec.members.first + 1}" if task.spec.swept else ""
    return f"{job.number}.{task.id}{sub}"


def job_id_of(job: Job, server: str, member: int | None = None) -> str:
    indexed = member is not None if job.composed else job.array
    index = f"[{'' if member is None else member}]" if indexed else ""
    return f"{job.number}{index}.{server}" if server else f"{job.number}{index}"


def job_name_of(job: Job, member: int | None = None) -> str:
    indexed = member is not None and job.has_members
    return f"{job.spec.name}-{member}" if indexed else job.spec.name


def stream_path_of(job: Job, stream: str, member: int | None = None) -> str:
    """`host:path` for stream "o" or "e". Variables in it are expanded on the node."""
    asked = job.spec.output_path if stream == "o" else job.spec.error_path
    host, colon, path = asked.partition(":")
    if not colon or "/" in host:
        host, path = job.submit_host, asked or f"{job.spec.workdir.rstrip('/')}/"
    default_name = not path or path.endswith("/")
    if default_name:
        path += f"{job.spec.name.replace('/', '_')}.{stream}{job.number}"
    if job.array and member is not None and path != "/dev/null":
        if "^array_index^" in path:
            path = path.replace("^array_index^", str(member))
        else:
            path += f".{member}" if job.array.pro else f"-{member}"
    return f"{host}:{path}"
