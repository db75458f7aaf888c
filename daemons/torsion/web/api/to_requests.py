"""Turns the API's forms into the server's requests. The server does most of the validation."""

import posixpath
import re

from torsion.client.forms import NewJob, NewTask
from torsion.formats.torque.submission.values import name_from
from torsion.model.errors import Code, Refused
from torsion.model.job.spec import JobSpec
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.job.windows_paths import PathMap, is_windows
from torsion.protocol.client.replies import Description
from torsion.protocol.client.task_requests import CreateJob

_COPIED_FIELDS = set(TaskDefinition.__struct_fields__) - {"sweep", "depends_on"}


def definitions_of(tasks: list[NewTask]) -> tuple[TaskDefinition, ...]:
    return tuple(definition_of(task, f"tasks.{position}.") for position, task in enumerate(tasks))


def definition_of(task: NewTask, field_prefix: str = "") -> TaskDefinition:
    sweep = Sweep(**vars(task.sweep)) if task.sweep else None
    if sweep:
        try:
            sweep.check()
        except ValueError as error:
            raise Refused(Code.BAD_VALUE, str(error), f"{field_prefix}sweep") from None
    same = {name: value for name, value in vars(task).items() if name in _COPIED_FIELDS}
    return TaskDefinition(**same, sweep=sweep, depends_on=tuple(task.depends_on))


def on_the_nodes(path: str, server: Description, field: str = "workdir") -> str:
    try:
        return PathMap(server.settings.items("path_map")).path(path)
    except ValueError as error:
        raise Refused(Code.BAD_VALUE, str(error), field) from None


def from_home(path: str, home: str) -> str:
    if path.startswith("/") or is_windows(path):
        return path
    if not home:
        detail = f"the head does not know your home directory, so '{path[:80]}' starts nowhere"
        raise Refused(Code.BAD_VALUE, f"{detail}; give a workdir that starts with /", "workdir")
    return posixpath.normpath(posixpath.join(home, re.sub(r"^~(/+|$)", "", path)))


def creation_of(job: NewJob, home: str) -> CreateJob:
    workdir = from_home(job.workdir, home) if job.workdir else ""
    spec = JobSpec(
        name=job.name or _default_name(job.tasks),
        resources=job.resources,
        account=job.account,
        project=job.project,
        priority=job.priority,
        exclusive=job.exclusive,
        workdir=workdir or home or "/",
        init_dir=workdir,
        max_cores=job.max_cores,
        runtime=job.runtime,
        valid_exit_codes=job.valid_exit_codes,
        fail_on_task_failure=job.fail_on_task_failure,
    )
    environment = {name.encode(): value.encode() for name, value in job.environment.items()}
    definitions = definitions_of(job.tasks)
    return CreateJob(spec, definitions, job.submit, environment, job.queue, job.hold, job.depend)


def creations_of(jobs: list[NewJob], home: str) -> tuple[CreateJob, ...]:
    made: list[CreateJob] = []
    try:
        for job in jobs:
            made.append(creation_of(job, home))
    except Refused as refusal:
        detail = f"job {len(made) + 1} of these: {refusal.detail}"
        raise Refused(refusal.code, detail, f"jobs.{len(made)}.{refusal.field}") from None
    return tuple(made)


def _default_name(tasks: list[NewTask]) -> str:
    words = tasks[0].command.split() if tasks else []
    return (tasks[0].name or name_from(words[0].rpartition("\\")[2])) if words else "job"
