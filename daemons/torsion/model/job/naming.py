"""The ids, names and output paths by which users know a job and its members."""

import re

from torsion.model.job.job import Job

MEMBERS_PER_NUMBER = 10**9
_PLACEHOLDER = re.compile(r"\{\{|\{(job|index|number|name|user|node)(?::([0-9]{1,2}))?\}")


def member_number_of(job: int, member: int | None) -> int:
    """One number that no other job or member has, for programs that can take only a number."""
    return job if member is None else job * MEMBERS_PER_NUMBER + member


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
    indexed = member is not None and job.has_members and not job.spec.dialect
    return f"{job.spec.name}-{member}" if indexed else job.spec.name


def filled_path(job: Job, template: str, member: int | None, node: str = "") -> str:
    """A job that has a dialect names its files with placeholders, such as `{job}` and `{index:4}`.

    A number after the colon pads with zeros, and `{{` is a brace. What is not known yet stays.
    """
    member = member if job.array else None
    known = {
        "job": job.number,
        "index": member,
        "number": None if job.array and member is None else member_number_of(job.number, member),
        "name": job.spec.name,
        "user": job.owner.user,
        "node": node or None,
    }

    def value(found: re.Match[str]) -> str:
        if not found[1]:
            return "{"
        return (
            found[0] if known[found[1]] is None else str(known[found[1]]).zfill(int(found[2] or 0))
        )

    return _PLACEHOLDER.sub(value, template)


def stream_path_of(job: Job, stream: str, member: int | None = None, node: str = "") -> str:
    """`host:path` for stream "o" or "e". Variables in it are expanded on the node.

    `node` is the first of the run, if there is one.
    """
    asked = job.spec.output_path if stream == "o" else job.spec.error_path
    if job.spec.dialect:
        asked = filled_path(job, asked or job.spec.output_path, member, node)
    host, colon, path = asked.partition(":")
    if not colon or "/" in host:
        host, path = job.submit_host, asked or f"{job.spec.workdir.rstrip('/')}/"
    default_name = not path or path.endswith("/")
    if default_name:
        path += f"{job.spec.name.replace('/', '_')}.{stream}{job.number}"
    if job.array and member is not None and path != "/dev/null" and not job.spec.dialect:
        if "^array_index^" in path:
            path = path.replace("^array_index^", str(member))
        else:
            path += f".{member}" if job.array.pro else f"-{member}"
    return f"{host}:{path}"
