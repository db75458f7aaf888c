"""Turns srun's options, and the variables of the job that it runs in, into a step's request."""

import re
import shlex
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from torsion.formats.slurm import hostlists, values
from torsion.formats.slurm.errors import BAD_OPTION_STATUS, SlurmError
from torsion.formats.slurm.submission.geometry import gpus_of, number_of
from torsion.formats.slurm.submission.options import GPU_BINDING, Given, Options, from_variables
from torsion.formats.slurm.values import MEGABYTE
from torsion.protocol.steps import StepRequest

MPI_TYPES = ("none", "pmi2", "pmix")
_LARGEST_COUNT = (1 << 24) - 1
# A job has these variables, and they describe all of it. A step that does not fit drops them.
_OF_THE_JOB = {
    "ntasks": "SLURM_NTASKS",
    "ntasks-per-node": "SLURM_NTASKS_PER_NODE",
    "cpus-per-task": "SLURM_CPUS_PER_TASK",
    "gpus-per-task": "SLURM_GPUS_PER_TASK",
}
_VARIABLES = {
    "cpu-bind": "SLURM_CPU_BIND",
    "cpus-per-task": "SRUN_CPUS_PER_TASK",
    "error": "SLURM_STDERRMODE",
    "export": "SLURM_EXPORT_ENV",
    "input": "SLURM_STDINMODE",
    "kill-on-bad-exit": "SLURM_KILL_BAD_EXIT",
    "mpi": "SLURM_MPI_TYPE",
    "output": "SLURM_STDOUTMODE",
    "wait": "SLURM_WAIT",
}
_SWITCHES = {
    "exact": "SLURM_EXACT",
    "label": "SLURM_LABELIO",
    "overlap": "SLURM_OVERLAP",
    "unbuffered": "SLURM_UNBUFFEREDIO",
}
_FOR_STEPS = ("overcommit", "open-mode", "gpu-bind", "gres")
_BINDING = r"(?:(?:q(?:uiet)?|v(?:erbose)?|no(?:ne)?|rank|(?:thread|core|socket|ldom)s?)(?:,|$))+"
_FORMS = {
    "cpu-bind": (_BINDING, "write none or cores; a task cannot choose its cores by number"),
    "gpu-bind": GPU_BINDING,
    "immediate": ("[0-9]{0,9}", "write a number of seconds"),
    "kill-on-bad-exit": ("[0-9]{0,9}", "write 0 or 1"),
    "mpi": (r"none|pmi2|pmix(?:_v[0-9])?|list", f"write one of {', '.join(MPI_TYPES)}"),
    "relative": ("[0-9]{1,6}", "write the position of a node of the job, from 0"),
    "wait": ("[0-9]{1,9}", "write a number of seconds"),
}


def from_environment(environment: Mapping[bytes, bytes], in_job: bool) -> Iterator[Given]:
    """Yields the options that variables give srun, other than those of `inherited`."""
    for given in from_variables(environment, "SLURM"):
        is_sruns = given.name not in ("array", "error", "export", "input", "output", "wait")
        if given.name in _FOR_STEPS or (is_sruns and not in_job):
            yield given
    for name, variable in _VARIABLES.items():
        if value := environment.get(variable.encode()):
            yield Given(name, value.decode(errors="surrogateescape"), variable)
    for name, variable in _SWITCHES.items():
        if environment.get(variable.encode(), b"0") != b"0":
            yield Given(name, "", variable)


def inherited(environment: Mapping[bytes, bytes]) -> Iterator[Given]:
    """Yields the options that a step takes from its job, unless it is given its own."""
    for name, variable in _OF_THE_JOB.items():
        if value := environment.get(variable.encode()):
            yield Given(name, value.decode(errors="replace"), variable)
    if method := environment.get(b"SLURM_DISTRIBUTION", b"").decode(errors="replace"):
        size = environment.get(b"SLURM_DIST_PLANESIZE", b"1").decode(errors="replace")
        whole = f"plane={size}" if method == "plane" else method
        yield Given("distribution", whole, "SLURM_DISTRIBUTION")


def checked(given: Given) -> Given:
    """Checks the value of an option that only srun has. Raises SlurmError."""
    if given.name not in _FORMS:
        return given
    pattern, advice = _FORMS[given.name]
    if not re.fullmatch(pattern, value := given.value.strip().lower()):
        phrase = f"Invalid --{given.name} specification"
        raise SlurmError(phrase, f"{given.shown}: {advice}", BAD_OPTION_STATUS)
    return given._replace(value=value)


def requests_of(own: Options, of_job: Options, nodes: list[str]) -> list[StepRequest]:
    """Returns requests to be tried in order, until one is not too large for the job's `nodes`."""
    tasks = {name: value for name, value in of_job.items() if name.startswith("ntasks")}
    total = {name: value for name, value in tasks.items() if name == "ntasks"}
    if (fewest := int(own.get("nodes", "0-0").split("-")[0])) > len(nodes):
        raise SlurmError(f"Only allocated {len(nodes)} nodes asked for {fewest}")
    if _contradicts_tasks(of_job | own, nodes):
        own = {name: value for name, value in own.items() if name != "ntasks-per-node"}
    found = [_request(each | own, nodes) for each in (of_job, tasks, total)]
    if "nodes" not in own:  # Some of the job's nodes may have no room for such a task.
        found += [replace(each, fewest_nodes=1) for each in found]
    return list(dict.fromkeys(found))


def warnings_about(own: Options, of_job: Options, nodes: list[str]) -> Iterator[str]:
    """Yields what Slurm says when the number of tasks overrules another option."""
    options = of_job | own
    tasks, count = number_of(options, "ntasks"), _node_count(options, nodes)
    if 0 < tasks < count:
        yield f"Warning: can't run {tasks} processes on {count} nodes, setting nnodes to {tasks}"
    elif "ntasks-per-node" in own and _contradicts_tasks(options, nodes):
        yield (
            f"Warning: can't honor --ntasks-per-node set to {own['ntasks-per-node']} which doesn't "
            f"match the requested tasks {tasks} with the number of requested nodes {count}. "
            "Ignoring --ntasks-per-node."
        )


def _node_count(options: Options, nodes: list[str]) -> int:
    fewest, most = map(int, options.get("nodes", "0-0").split("-"))
    return max(fewest, min(most, len(nodes))) if most else len(nodes)


def _contradicts_tasks(options: Options, nodes: list[str]) -> bool:
    room = number_of(options, "ntasks-per-node") * _node_count(options, nodes)
    return 0 < room < number_of(options, "ntasks")


def _request(options: Options, nodes: list[str]) -> StepRequest:
    required = hostlists.expand(options.get("nodelist", ""))
    excluded = (
        hostlists.expand(options.get("exclude", "")) + nodes[: number_of(options, "relative")]
    )
    usable = len(set(nodes).difference(excluded))
    fewest, most = map(int, options.get("nodes", "0-0").split("-"))
    required = required[: most or None]
    count = max(fewest, min(most, usable)) if most else len(required) or usable
    gpus, per_node = gpus_of(options), number_of(options, "ntasks-per-node")
    per_gpu = number_of(options, "ntasks-per-gpu") * (gpus.total or gpus.per_node * count)
    tasks = number_of(options, "ntasks") or per_gpu or max(count, 1) * (per_node or 1)
    per_cpu = number_of(options, "mem-per-cpu") * MEGABYTE
    cpus = number_of(options, "cpus-per-task") or number_of(options, "cpus-per-gpu") * gpus.per_task
    gpus_on_node = gpus.per_node or gpus.total or gpus.per_task * (per_node or 1)
    megabytes = number_of(options, "mem") or number_of(options, "mem-per-gpu") * gpus_on_node
    counts = {
        "processes": tasks,
        "slots_each": cpus or 1,
        "fewest_nodes": min(count, tasks),
        "most_nodes": most or (len(required) if len(required) >= tasks else 0),
        "most_per_node": per_node,
        "gpus": gpus.total,
        "gpus_per_node": gpus.per_node,
        "gpus_each": gpus.per_task,
    }
    return StepRequest(
        required_nodes=tuple(required[:tasks]),
        excluded_nodes=tuple(excluded),
        memory_per_node=min(megabytes * MEGABYTE, 1 << 59),
        memory_per_slot=min(per_cpu, 1 << 59),
        packed=options.get("distribution", "").split(",")[-1] == "pack",
        overlap="overlap" in options,
        overcommit="overcommit" in options,
        **{name: min(value, _LARGEST_COUNT) for name, value in counts.items()},
    )


def programs_in(text: str, path: str) -> list[tuple[str, list[str]]]:
    """Reads the file of --multi-prog, in which each line has ranks and a command."""
    programs = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if not (words := shlex.split(line, comments=True)):
                continue
            if words[0] != "*":
                values.parse_indices(words[0])
            if len(words) < 2:
                raise ValueError("give the ranks and then a program")
        except ValueError as error:
            cause = f"{path} line {number}: {error}"
            raise SlurmError(f"Line {number} of configuration file {path} invalid", cause) from None
        programs.append((words[0], words[1:]))
    return programs


def program_of(programs: list[tuple[str, list[str]]], rank: int) -> list[str]:
    """In its words, %t is the rank and %o its position among the line's ranks."""
    for ranks, words in programs:
        members = None if ranks == "*" else values.parse_indices(ranks)
        if members is None or rank in members:
            offset = rank if members is None else members.ordinal(rank) - 1
            return [word.replace("%t", str(rank)).replace("%o", str(offset)) for word in words]
    raise SlurmError(f"Configuration file invalid, no record for task id {rank}")
