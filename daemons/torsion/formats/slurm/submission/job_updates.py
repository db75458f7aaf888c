"""Turns the parameters of `scontrol update job` into changes of a JobSpec."""

from datetime import datetime
from typing import Any

from torsion.formats.slurm import values
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.ids import JobId
from torsion.formats.slurm.listings.job_view import SlurmJob
from torsion.formats.slurm.submission import conditions, filenames, geometry, options, request
from torsion.formats.slurm.submission.options import MEMORY, Given, Options
from torsion.model.job.ids import JobRef
from torsion.model.resources.request import Arrangement
from torsion.model.resources.resource_names import WIDTHS
from torsion.protocol.client.requests import AlterJob, HoldJob, JobAction, MoveJob

# Each parameter with the option of sbatch that means the same. A name may be abbreviated.
_OPTIONS = {
    "timelimit": "time", "account": "account", "comment": "comment", "cpuspertask": "cpus-per-task",
    "dependency": "dependency", "eligibletime": "begin", "starttime": "begin",
    "excnodelist": "exclude", "features": "constraint", "gres": "gres",
    "jobname": "job-name", "name": "job-name", "licenses": "licenses", "mailtype": "mail-type",
    "mailuser": "mail-user", "mincpusnode": "mincpus", "minmemorycpu": "mem-per-cpu",
    "minmemorynode": "mem", "nice": "nice", "nodelist": "nodelist", "reqnodelist": "nodelist",
    "numcpus": "cpus", "numnodes": "nodes", "numtasks": "ntasks", "partition": "partition",
    "priority": "priority", "qos": "qos", "requeue": "requeue", "reservationname": "reservation",
    "stderr": "error", "stdin": "input", "stdout": "output", "taskspernode": "ntasks-per-node",
    "wckey": "wckey", "workdir": "chdir", "arraytaskthrottle": "throttle",
}  # fmt: skip
_SHAPE = (
    *MEMORY,
    "cpus-per-task",
    "gres",
    "mincpus",
    "nodelist",
    "nodes",
    "ntasks",
    "ntasks-per-node",
)
_SHAPE_RESOURCES = (
    *WIDTHS, "place", "hosts", "host_pieces", "host_gpus", "gpu_type", "hostlist", "required_hosts",
)  # fmt: skip
_MEMORY_RESOURCES = ("mem", "pmem", "host_mem")
_CLEARED = {
    "constraint": "feature", "exclude": "excludenodes", "licenses": "software", "qos": "qos",
    "reservation": "advres",
}  # fmt: skip
_PATHS = {"output": "output_path", "error": "error_path", "input": "input_path"}


def option_of(word: str) -> tuple[str, str]:
    """Returns the option that `Name=VALUE` changes, and the value. Raises SlurmError."""
    typed, equals, value = word.partition("=")
    name = typed.lower().rstrip("+-")
    fitting = [option for known, option in _OPTIONS.items() if known.startswith(name)]
    if len(name) < 3 or not fitting or not (equals or name == "nice"):
        phrase = f"Update of this parameter is not supported: {word[:80]}\nRequest aborted"
        raise SlurmError(phrase, bare=True)
    return _OPTIONS.get(name, fitting[0]), typed[len(name) :] + value


def requests_for(view: SlurmJob, job: JobId, asked: Options, now: datetime) -> list[JobAction]:
    asked, ref = dict(asked), JobRef(job.number)
    requests: list[JobAction] = []
    if (priority := asked.pop("priority", None)) is not None:
        if priority != "0":
            raise SlurmError("Priority cannot be set", "change Nice, or use scontrol release")
        requests.append(HoldJob(ref, job.members))
    queue, throttle = asked.pop("partition", None), asked.pop("throttle", None)
    changed = _read(view, asked)
    if changed or throttle is not None:
        depend = (
            conditions.dependency(changed["dependency"])[0] if "dependency" in changed else None
        )
        limit = None if throttle is None else _count("ArrayTaskThrottle", throttle)
        fields = _fields(view, changed, now)
        requests.append(AlterJob(ref, job.members, fields, depend=depend, array_limit=limit))
    return requests + ([] if queue is None else [MoveJob(ref, job.members, queue)])


def _count(name: str, text: str) -> int:
    try:
        return values.parse_number(text, least=0)
    except ValueError as error:
        raise SlurmError(f"Invalid {name} value: {text[:60]}", str(error)) from None


def _read(view: SlurmJob, asked: Options) -> Options:
    sign = asked.get("time", "")[:1]
    relative = sign in ("+", "-") and asked["time"] != "-1"
    if relative:
        asked["time"] = asked["time"][1:]
    if "cpus" in asked:
        cpus = _count("NumCPUs", asked.pop("cpus"))
        each = _count("CPUsPerTask", asked.get("cpus-per-task", str(view.cpus_per_task))) or 1
        asked.setdefault("ntasks", str(-(cpus // -each)))
    if "requeue" in asked and not _count("Requeue", asked["requeue"]):
        asked["no-requeue"] = asked.pop("requeue")
    try:
        changed = options.read(Given(name, value) for name, value in asked.items())
    except SlurmError as error:
        raise SlurmError(error.phrase, error.cause) from None
    if relative:
        minutes = view.time_limit // 60 + int(sign + changed["time"])
        if not view.time_limit or minutes < 1:
            raise SlurmError("Invalid TimeLimit value", "that leaves the job no limit to change")
        changed["time"] = str(minutes)
    return changed


def _fields(view: SlurmJob, changed: Options, now: datetime) -> dict[str, Any]:
    fields, resources = request.fields_of(changed, now), request.resources_of(changed)
    resources |= {name: "" for option, name in _CLEARED.items() if changed.get(option) == ""}
    before = view.options if view.spec.dialect else _options_of_a_qsub_job(view)
    resized = any(name in changed for name in MEMORY)
    merged = {k: v for k, v in before.items() if not (resized and k in MEMORY)} | changed
    if any(name in changed for name in _SHAPE):
        replaced: tuple[str, ...] = (
            _MEMORY_RESOURCES if any(name in merged for name in MEMORY) else ()
        )
        try:
            shape = geometry.alternatives(merged)[0]
        except SlurmError as error:
            raise SlurmError(error.phrase.removeprefix(conditions.FAILED), error.cause) from None
        if view.spec.dialect or not changed.keys().isdisjoint(_SHAPE[len(MEMORY) :]):
            replaced += _SHAPE_RESOURCES
        resources |= {name: "" for name in replaced if name in view.spec.resources}
        resources |= {name: value for name, value in shape.items() if name in replaced}
    if resources:
        fields["resources"] = resources
    if view.spec.dialect and (kept := request.kept_of(merged)) != view.options:
        fields["dialect_options"] = kept
    if "dependency" in changed and view.spec.dialect:
        fields["outlives_broken_dependency"] = True
    if "chdir" in changed:
        fields["init_dir"] = changed["chdir"]
    for option, name in _PATHS.items():
        if option in changed:
            if not view.spec.dialect:
                raise SlurmError("Invalid argument", "change the files of a qsub job with qalter")
            fields[name] = filenames.template(changed[option], view.directory, bool(view.job.array))
    return fields | ({"join": "n"} if "error" in changed else {})


def _options_of_a_qsub_job(view: SlurmJob) -> Options:
    wanted = view.job.request
    chunk = wanted.chunks[0]
    found = {"exclusive": ""} if wanted.exclusive else {}
    if wanted.arrangement is not Arrangement.SCATTER and wanted.pieces > 1:
        return found | {"ntasks": str(wanted.pieces), "cpus-per-task": str(chunk.slots)}
    found |= {"nodes": f"{wanted.pieces}-{wanted.pieces}", "ntasks-per-node": str(chunk.slots)}
    return found | ({"gpus-per-node": str(chunk.gpus)} if chunk.gpus else {})
