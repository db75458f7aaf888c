"""Defines the options of a job and of a task, and turns them into the fields of a request."""

import os.path
from collections.abc import Callable
from functools import partial
from typing import Any

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.hpc.arguments import read, read_all
from torsion.commands.hpc.command_line import check_star, joined
from torsion.formats.hpc import values
from torsion.formats.slurm import hostlists
from torsion.formats.torque.submission.values import (
    parse_choice,
    parse_items,
    parse_resources,
    parse_text,
)
from torsion.formats.typography import plain_punctuation
from torsion.model.errors import Failure
from torsion.model.job.exit_codes import normalize_exit_codes
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import Environment
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.units import parse_count

_RUNTIME = "[[DAYS:]HOURS:]MINUTES or Infinite, so 10:30 is ten and a half hours"
_EXCLUSIVE = Option("--exclusive", "each task has its nodes to itself")
_RESOURCES = Option("--resources", "for each task, as for qsub -l: mem=4gb,gpus=1", "LIST")
_EXIT_CODES = Option("--validexitcodes", "the exit codes that are no failure: 0,2..5 (0)", "CODES")
_SOCKETS = Option("--numsockets", "ask for cores with /numcores", "COUNT", refused=True)
_EXCLUDING = "a job avoids by itself a node that cannot start it; /nodegroup chooses nodes"
_PROGRESS = "progress is the share of the subtasks that have ended"

PARENTS = Option("--parentjobids", "wait until these jobs have Finished", "JOB,...")
QUEUE = Option("--queue", "the queue, if not the default one", "QUEUE")
JOB_OPTIONS = (
    Option("--jobname", "a name for the job", "NAME"),
    Option("--projectname", "its project", "NAME"),
    Option("--account", "the account to charge", "NAME"),
    QUEUE,
    Option("--priority", "0 to 4000, a name, or Normal+100", "LEVEL", values.PRIORITIES),
    Option("--runtime", f"stop the job this long after it starts: {_RUNTIME}", "TIME"),
    Option(
        "--numcores",
        "the most cores that its tasks use at once; * for no cap. A job holds only the cores in "
        "use, so MIN sets none aside",
        "[MIN-]MAX",
    ),
    _RESOURCES,
    _EXCLUSIVE,
    Option("--nodegroup", "run only on nodes that have all these properties", "NAME,..."),
    Option("--requestednodes", "run only on some of these, such as node[01-16]", "NODE,..."),
    Option("--jobenv", "variables for every task; may be repeated", "'A=1;B=2'"),
    _EXIT_CODES,
    Option("--failontaskfailure", "the first task to fail stops the rest"),
    Option("--faildependenttasks", "cancel what depends on a failed task, as always happens"),
    Option("--rerunnable", "a task whose node is lost runs again, unless this is false"),
    PARENTS,
    Option("--holduntil", "start no sooner than this, such as 2030-12-24T08:00", "TIME"),
    Option("--emailaddress", "who gets the job's mail, if not you", "ADDRESS,..."),
    Option("--notifyonstart", "send mail when it starts"),
    Option("--notifyoncompletion", "send mail when it ends"),
    Option("--numnodes", "cap a job with /numcores; only a task has nodes", "COUNT", refused=True),
    _SOCKETS,
    Option("--singlenode", "name the node with /requestednodes", refused=True),
    Option("--corespernode", "choose nodes with /nodegroup", "COUNT", refused=True),
    Option("--memorypernode", "ask for memory with /resources:mem=4gb", "MB", refused=True),
    Option("--jobtemplate", "a /queue has the limits and defaults", "NAME", refused=True),
    Option("--jobfile", "XML is not read; use job new and job add", "FILE", refused=True),
    Option("--rununtilcanceled", "a job ends with its last task", refused=True),
    Option("--progress", _PROGRESS, "PERCENT", refused=True),
    Option("--progressmsg", _PROGRESS, "TEXT", refused=True),
)
EXCLUSIONS = (
    Option("--addexcludednodes", _EXCLUDING, "NODES", refused=True),
    Option("--removeexcludednodes", _EXCLUDING, "NODES", refused=True),
    Option("--clearexcludednodes", _EXCLUDING, refused=True),
)
WORKDIR = Option("--workdir", "where the command starts; it is also last on the PATH", "DIRECTORY")
ENV = Option("--env", "variables; A= unsets one; may be repeated", "'A=1;B=2'")
STDIN = Option("--stdin", "a file to read, from the working directory", "FILE")
NODES = Option("--numnodes", "whole nodes for the task, which starts on the first", "COUNT")
TASK_ONLY_OPTIONS = (
    Option("--name", "a name for the task, by which others depend on it", "NAME"),
    Option("--parametric", "run once for each value, in place of each *", "[START-]END[:STEP]"),
    Option(
        "--type",
        "not needed, since /parametric makes a sweep",
        "TYPE",
        ("Basic", "ParametricSweep"),
    ),
    Option("--depend", "wait until all tasks with these names have Finished", "NAME,..."),
    WORKDIR,
    STDIN,
    Option("--stdout", "a file to overwrite; without one, the last 4 KB are kept", "FILE"),
    Option("--stderr", "the same for errors", "FILE"),
    ENV,
    NODES,
    Option("--requirednodes", "run on all of these nodes together", "NODE,..."),
)
TASK_OPTIONS = (
    *TASK_ONLY_OPTIONS,
    Option("--numcores", "cores on one node, for each subtask; of a range, MIN (1)", "MIN[-MAX]"),
    Option("--runtime", f"stop each subtask after {_RUNTIME}", "TIME"),
    _RESOURCES,
    _EXCLUSIVE,
    _EXIT_CODES,
    _SOCKETS,
    Option("--rerunnable", "set it for the whole job, with job new or job modify", refused=True),
)


def _cap(text: str) -> int:
    return values.parse_counts(text)[1]


def least(text: str) -> int:
    return values.parse_counts(text)[0]


def _labels(text: str) -> tuple[str, ...]:
    text = ",".join(hostlists.expand(text)) if "[" in text else text
    return parse_items(text, r"\w[\w.-]*", "names with commas between them")


def _path(text: str) -> str:
    if not parse_text(text):
        raise ValueError("give a path")
    if text.startswith("\\") and not values.is_windows_path(text):
        raise ValueError(r"your shell has removed backslashes; quote it, as '\\head\share'")
    return text


_JOB_FIELDS: dict[str, tuple[str, Callable[[str], object]]] = {
    "--jobname": ("name", parse_text),
    "--projectname": ("project", parse_text),
    "--account": ("account", parse_text),
    "--priority": ("priority", values.parse_priority),
    "--runtime": ("runtime", values.parse_runtime),
    "--numcores": ("max_cores", _cap),
    "--validexitcodes": ("valid_exit_codes", normalize_exit_codes),
    "--emailaddress": ("mail_users", lambda text: parse_items(text, r"[^\s-]\S*", "USER@HOST")),
}
_JOB_SWITCHES = {
    "--exclusive": "exclusive",
    "--failontaskfailure": "fail_on_task_failure",
    "--rerunnable": "rerunnable",
}
MAIL_SWITCHES = {"--notifyonstart": "b", "--notifyoncompletion": "e"}


def job_fields(call: Call, arguments: Arguments, mail_points: str = "a") -> dict[str, Any]:
    """Returns the JobSpec fields that the options set. `mail_points` are the job's so far."""
    if arguments.switch("--faildependenttasks") is False:
        raise UsageError(
            "/faildependenttasks:false is not supported: a task never runs after one that it "
            "depends on has failed; use /validexitcodes, or job requeue"
        )
    fields = {field: read(arguments, flag, parse) for flag, (field, parse) in _JOB_FIELDS.items()}
    fields |= {field: arguments.switch(flag) for flag, field in _JOB_SWITCHES.items()}
    moment = partial(values.parse_moment, zone=call.zone)
    fields["not_before"] = read(arguments, "--holduntil", moment)
    resources = _resources(arguments)
    if groups := read(arguments, "--nodegroup", _labels):
        resources["feature"] = ":".join(groups)
    if nodes := read(arguments, "--requestednodes", _labels):
        resources["hostlist"] = hostlists.compress(nodes)
    fields["resources"] = resources or None
    for flag, letter in MAIL_SWITCHES.items():
        if flag in arguments:
            others = "".join(each for each in mail_points if each not in (letter, "n", "p"))
            mail_points = others + letter if arguments.switch(flag) else others or "n"
            fields["mail_points"] = mail_points
    return {field: value for field, value in fields.items() if value is not None}


def _resources(arguments: Arguments) -> dict[str, str]:
    lists = read_all(arguments, _RESOURCES.flag, parse_resources)
    return {name: value for pairs in lists for name, value in pairs}


def variables(arguments: Arguments, flag: str) -> dict[str, str]:
    lists = read_all(arguments, flag, values.parse_variables)
    return {name: value for each in lists for name, value in each.items()}


def job_environment(arguments: Arguments) -> Environment:
    pairs = variables(arguments, "--jobenv").items()
    return {name.encode(): value.encode(errors="surrogateescape") for name, value in pairs}


def parents(arguments: Arguments) -> str | None:
    def dependency(text: str) -> str:
        jobs = (JobRef.parse(each).full("") for each in values.parse_names(text))
        return f"afterok:{':'.join(jobs)}"

    return ",".join(read_all(arguments, PARENTS.flag, dependency)) or None


def workdir(call: Call, arguments: Arguments, sweep: bool = False) -> str:
    """Returns an absolute path or "". It expands `~`, which a shell leaves after a colon."""
    path = _file(call, arguments, WORKDIR.flag)
    if not path or path.startswith("/") or values.is_windows_path(path):
        return path
    here = call.directory.replace("*", "^*") if sweep else call.directory
    return os.path.normpath(os.path.join(here, path))


def _file(call: Call, arguments: Arguments, flag: str) -> str:
    path = read(arguments, flag, _path) or ""
    if path.partition("/")[0] != "~":
        return path
    if not (home := call.environment.get(b"HOME")):
        raise Failure(f"/{flag[2:]}:{path[:60]} needs HOME, which is not set; give a full path")
    return home.decode(errors="surrogateescape") + path[1:]


def _sweep(arguments: Arguments) -> Sweep | None:
    def kind(text: str) -> str:
        if text.lower() in ("nodeprep", "noderelease", "service"):
            raise ValueError("that type is not supported; order Basic tasks with /depend")
        return parse_choice(text, "basic", "parametricsweep")

    sweep = read(arguments, "--parametric", lambda text: Sweep.parse(plain_punctuation(text)))
    asked = read(arguments, "--type", kind)
    if asked == "basic" and sweep:
        raise UsageError("a task of /type:Basic runs once; leave out /type or /parametric")
    if asked == "parametricsweep" and not sweep:
        raise UsageError("/type:ParametricSweep needs a range, such as /parametric:0-9")
    return sweep


def _nodes(arguments: Arguments, cores: int) -> dict[str, str]:
    count = read(arguments, NODES.flag, least)
    named = read(arguments, "--requirednodes", _labels) or ()
    if count is None:
        each = f":ppn={cores}" if cores else ""
        return {"nodes": "+".join(name + each for name in named)} if named else {}
    if cores:
        raise UsageError("a task counts in one unit; give /numcores or /numnodes, not both")
    if len(named) > (count := count or 1):
        raise UsageError(f"/requirednodes names {len(named)} nodes, but /numnodes is {count}")
    rest = [str(count - len(named))] if count > len(named) else []
    return {"nodes": "+".join([*named, *rest]), "naccesspolicy": "singlejob"}


async def definition(call: Call, arguments: Arguments, words: tuple[str, ...]) -> TaskDefinition:
    if not "".join(words).strip():
        raise UsageError("end with the command line to run; see --help")
    sweep = _sweep(arguments)
    cores = read(arguments, "--numcores", least) or 0
    resources = _resources(arguments) | _nodes(arguments, cores)
    if (exclusive := arguments.switch(_EXCLUSIVE.flag)) is not None:
        resources["naccesspolicy"] = "singlejob" if exclusive else "shared"
    dependencies = read_all(arguments, "--depend", values.parse_names)
    task = TaskDefinition(
        command=joined(words, bool(sweep)),
        name=read(arguments, "--name", parse_text) or "",
        sweep=sweep,
        depends_on=tuple(name for names in dependencies for name in names),
        cores=0 if "--requirednodes" in arguments else cores,
        runtime=read(arguments, "--runtime", values.parse_runtime) or 0,
        resources=resources,
        environment=variables(arguments, ENV.flag),
        workdir=workdir(call, arguments, bool(sweep)),
        stdin=_file(call, arguments, STDIN.flag),
        stdout=_file(call, arguments, "--stdout"),
        stderr=_file(call, arguments, "--stderr"),
        valid_exit_codes=read(arguments, _EXIT_CODES.flag, normalize_exit_codes) or "",
    )
    if sweep:
        await check_star(call, words, starred_elsewhere="*" in task.workdir + task.stdin)
    return task


def positive(text: str) -> int:
    return parse_count(text.strip(), least=1)
