"""Turns a job's options into a JobSpec."""

from datetime import datetime
from typing import Any

from torsion.formats.slurm import DIALECT, hostlists
from torsion.formats.slurm.errors import BAD_OPTION_STATUS, SlurmError
from torsion.formats.slurm.submission import conditions, filenames, geometry
from torsion.formats.slurm.submission.geometry import Resources
from torsion.formats.slurm.submission.options import MEMORY, Options
from torsion.formats.slurm.times import parse_time
from torsion.model.job.spec import JobSpec
from torsion.model.units import format_duration

# The job keeps these as they were given, for its variables, its steps and its listings.
_KEPT = (
    *MEMORY, "constraint", "cpus-per-gpu", "cpus-per-task", "distribution", "exclude",
    "exclusive", "gpu-bind", "gpus", "gpus-per-node", "gpus-per-task", "gres", "hint", "licenses",
    "mail-type", "mincpus", "nice", "no-shell", "nodelist", "nodes", "ntasks", "ntasks-per-core",
    "ntasks-per-gpu", "ntasks-per-node", "overcommit", "threads-per-core", "time-min", "command",
)  # fmt: skip
_MAIL_POINTS = {"BEGIN": "b", "END": "e", "FAIL": "af"}
_MAIL_POINTS |= dict.fromkeys(("REQUEUE", "TIME_LIMIT", "INVALID_DEPEND"), "a")
_MAIL_PERCENTS = {"TIME_LIMIT_50": 50, "TIME_LIMIT_80": 80, "TIME_LIMIT_90": 90}
_DEFAULT_NICE = 100


def specs_of(options: Options, directory: str, submitted_from: str, now: datetime) -> list[JobSpec]:
    """Returns a spec for each of `geometry.alternatives`. The job starts in `directory`."""
    fields = fields_of(options, now) | _streams(options, directory)
    fields |= {"dialect": DIALECT, "workdir": submitted_from, "init_dir": directory}
    fields["dialect_options"] = kept_of(options)
    fields.setdefault("mail_points", "p")
    fields["outlives_broken_dependency"] = bool(
        options.get("dependency") and options.get("kill-on-invalid-dep") != "yes"
    )
    common = resources_of(options)
    return [
        JobSpec(resources=resources | common, **fields)
        for resources in geometry.alternatives(options)
    ]


def kept_of(options: Options) -> Options:
    return {name: options[name] for name in _KEPT if name in options}


def fields_of(options: Options, now: datetime) -> dict[str, Any]:
    """Returns the fields of JobSpec that the options set, other than paths and resources."""
    names = {"job-name": "name", "account": "account", "comment": "comment", "wckey": "project"}
    names |= {"open-mode": "output_mode", "gid": "group"}
    fields: dict[str, Any] = {
        field: options[name] for name, field in names.items() if name in options
    }
    if "begin" in options:
        try:
            fields["not_before"] = max(0.0, parse_time(options["begin"], now))
        except ValueError as error:
            cause = f"--begin={options['begin'][:60]}: {error}"
            raise SlurmError("Invalid --begin specification", cause, BAD_OPTION_STATUS) from None
    if "nice" in options:
        fields["priority"] = max(-1024, min(1023, -int(options["nice"] or _DEFAULT_NICE)))
    if "requeue" in options or "no-requeue" in options:
        fields["rerunnable"] = "requeue" in options
    if options.get("no-kill") == "":
        fields["fault_tolerant"] = True
    if "dependency" in options:
        fields["any_dependency"] = conditions.dependency(options["dependency"])[1]
    if "mail-type" in options:
        types = options["mail-type"].split(",")
        points = {point for each in types for point in _MAIL_POINTS.get(each, "")}
        percents = tuple(percent for name, percent in _MAIL_PERCENTS.items() if name in types)
        fields["mail_points"] = "".join(sorted(points)) or ("a" if percents else "p")
        if percents:
            fields["mail_at_percents"] = percents
    if "mail-user" in options:
        fields["mail_users"] = tuple(options["mail-user"].replace(",", " ").split())
    return fields


def resources_of(options: Options) -> Resources:
    """Returns the resources that do not depend on how the job is laid out."""
    resources = {}
    if "time" in options:
        resources["walltime"] = format_duration(int(options["time"]) * 60)
    if options.get("constraint"):
        resources["feature"] = conditions.features(options["constraint"])
    if options.get("exclude"):
        resources["excludenodes"] = "+".join(hostlists.expand(options["exclude"]))
    if counted := conditions.licences(options.get("licenses", "")):
        resources["software"] = "+".join(f"{name}:{count}" for name, count in counted)
    if signal := options.get("signal"):
        target = "script" if signal.startswith("B:") else "steps"
        resources["signal"] = f"{signal.removeprefix('B:')}:{target}"
    names = {"qos": "qos", "reservation": "advres"}
    return resources | {ours: options[name] for name, ours in names.items() if options.get(name)}


def _streams(options: Options, directory: str) -> dict[str, Any]:
    is_array = "array" in options
    default = "slurm-%A_%a.out" if is_array else "slurm-%j.out"
    output, error, source = (
        pattern and filenames.template(pattern, directory, is_array)
        for pattern in (
            options.get("output") or default,
            options.get("error"),
            options.get("input"),
        )
    )
    if error and error != output:
        return {"output_path": output, "error_path": error, "input_path": source or ""}
    return {"output_path": output, "join": "oe", "input_path": source or ""}
