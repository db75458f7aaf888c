"""Turns the options for nodes, tasks, CPUs, GPUs and memory into the resources of `-l`."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from torsion.formats.slurm import hostlists
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.submission.options import Options

BAD_GRES = "Invalid generic resource (gres) specification"
NO_SUCH_NODES = "Batch job submission failed: Requested node configuration is not available"
_MOST_ALTERNATIVES = 32
_MOST_SPREAD_NODES = 65536
_SIZING = ("nodes", "ntasks", "ntasks-per-node", "cpus-per-task", "mincpus", "nodelist", "gres")

Resources = dict[str, str]


class Gpus(NamedTuple):
    total: int = 0
    per_node: int = 0
    per_task: int = 0
    model: str = ""


class Geometry(NamedTuple):
    """What the options come to. A 0 stands for what they leave open."""

    least_nodes: int
    most_nodes: int
    tasks: int
    tasks_per_node: int
    cpus_per_task: int
    gpus: Gpus
    hosts: tuple[str, ...] = ()


def number_of(options: Options, name: str) -> int:
    return int(options.get(name) or 0)


def generic_resources(options: Options) -> Iterator[tuple[str, str, str]]:
    """Yields the name, type and amount of each entry of --gres."""
    for entry in options.get("gres", "").split(","):
        name, *rest = entry.removeprefix("gres:").removeprefix("gres/").split(":")
        pattern = "[0-9]{1,9}" if name == "gpu" else "(?i)[0-9]{1,9}(?:[kmgtp]b?)?"
        amount = rest.pop() if rest and re.fullmatch(pattern, rest[-1]) else "1"
        if len(rest) > (name == "gpu"):
            cause = f"--gres={entry[:60]}: write gpu[:TYPE]:COUNT, or NAME:AMOUNT"
            raise SlurmError(BAD_GRES, cause)
        if name and name.lower() != "none":
            yield name, "".join(rest), amount


def site_resources(options: Options) -> dict[str, str]:
    """What --gres asks of each node besides GPUs."""
    return {
        name: re.sub("(?<=[kmgtp])$", "b", amount.lower())
        for name, _, amount in generic_resources(options)
        if name != "gpu"
    }


def gpus_of(options: Options) -> Gpus:
    asked = [
        (name, model, int(count))
        for name in ("gpus", "gpus-per-node", "gpus-per-task")
        if name in options
        for model, _, count in [options[name].rpartition(":")]
    ]
    asked[:0] = (
        ("gpus-per-node", model, int(count))
        for name, model, count in generic_resources(options)
        if name == "gpu"
    )
    if len(models := {model for _, model, _ in asked if model}) > 1:
        raise SlurmError(BAD_GRES, f"a job has one type of GPU, not {' and '.join(sorted(models))}")
    counts = {name: count for name, _, count in asked}
    total, per_node, per_task = (
        counts.get(name, 0) for name in ("gpus", "gpus-per-node", "gpus-per-task")
    )
    return Gpus(total, per_node, per_task, models.pop() if models else "")


def geometry_of(options: Options) -> Geometry:
    """Raises SlurmError for options that contradict one another."""
    least, most = map(int, options.get("nodes", "0-0").split("-"))
    tasks, per_node = number_of(options, "ntasks"), number_of(options, "ntasks-per-node")
    gpus, hosts = gpus_of(options), tuple(hostlists.expand(options.get("nodelist", "")))
    if not 0 < most < len(hosts):
        least = max(least, len(hosts))
    if gpus.total and gpus.per_node:
        least = most = _quotient(gpus.total, gpus.per_node, "--gpus-per-node", least, most)
    if gpus.total and gpus.per_task:
        tasks = _quotient(gpus.total, gpus.per_task, "--gpus-per-task", tasks, tasks)
    if per_gpu := number_of(options, "ntasks-per-gpu"):
        if gpus.per_node:
            per_node = per_gpu * gpus.per_node
        elif gpus.total:
            tasks = per_gpu * gpus.total
        else:
            gpus = gpus._replace(total=-(tasks // -per_gpu) or 1)
    if gpus.per_task and not (tasks or per_node or least):
        phrase = "Failed to validate job spec. --gpus-per-task used without either --gpus or "
        raise SlurmError(f"{phrase}-n/--ntasks is not allowed.\n{BAD_GRES}")
    if "cpus-per-gpu" in options and "cpus-per-task" in options:
        raise SlurmError(f"--cpus-per-gpu is mutually exclusive with --cpus-per-task\n{BAD_GRES}")
    for name in ("cpus-per-gpu", "mem-per-gpu"):
        if name in options and not any(gpus[:3]):
            raise SlurmError(BAD_GRES, f"--{name} needs GPUs; ask for some with --gres=gpu:1")
    if tasks:
        least, most = min(least, tasks), min(most, tasks)
    if tasks and per_node:
        least = max(least, -(tasks // -per_node))
        if 0 < most < least:
            cause = f"{tasks} tasks at {per_node} on a node need {least} nodes, not {most}"
            raise SlurmError(NO_SUCH_NODES, cause)
        most = most or least
    if gpus.total and gpus.total < least:
        raise SlurmError(BAD_GRES, f"--gpus={gpus.total} is less than one for each node")
    if "use-min-nodes" in options and not tasks:
        most = least
    cpus = number_of(options, "cpus-per-task") or number_of(options, "cpus-per-gpu") * gpus.per_task
    return Geometry(least, most, tasks, per_node, cpus or 1, gpus, hosts)


def _quotient(total: int, each: int, flag: str, least: int, most: int) -> int:
    count, rest = divmod(total, each)
    if rest or count < least or 0 < most < count:
        cause = f"--gpus={total} does not agree with {flag}={each}; keep one of them"
        raise SlurmError(BAD_GRES, cause)
    return count


def alternatives(options: Options) -> list[Resources]:
    """Returns requests that each honour the options, to be tried in order until one is taken.

    There are several only if something must be divided among a number of nodes that is open.
    """
    shape = geometry_of(options)
    gpus, tasks, least = shape.gpus, shape.tasks, shape.least_nodes or 1
    if tasks and gpus.total and not gpus.total % tasks and not gpus.per_node:
        gpus = gpus._replace(total=0, per_task=gpus.total // tasks)
        shape = shape._replace(gpus=gpus)
    by_node = "overcommit" in options or "mincpus" in options or bool(site_resources(options))
    by_node |= "cpus-per-gpu" in options and not gpus.per_task
    if (gpus.total and not gpus.per_node) or (tasks and by_node):
        most = min(filter(None, (shape.most_nodes, tasks, gpus.total, _MOST_SPREAD_NODES)))
        counts = islice(range(least, max(least, most) + 1), _MOST_ALTERNATIVES)
        found = [_spread_evenly(options, shape, count) for count in counts]
    elif not tasks:
        found = [_on_each_node(options, shape, least, shape.most_nodes or least)]
    elif shape.most_nodes == 1 or tasks == 1 or tasks == least * (shape.tasks_per_node or 1):
        found = [
            _on_each_node(options, shape._replace(tasks_per_node=tasks // least), least, least)
        ]
    else:
        found = [_task_by_task(options, shape)]
    return [_with_the_rest(options, shape, resources) for resources in found]


def _node(options: Options, shape: Geometry, tasks: int, gpus: int) -> tuple[str, int]:
    """Returns the chunk for one node, and the megabytes that go with its GPUs."""
    gpus = max(gpus, shape.gpus.per_node, tasks * shape.gpus.per_task)
    cpus = shape.cpus_per_task * (1 if "overcommit" in options else tasks)
    cpus = max(cpus, number_of(options, "mincpus"), gpus * number_of(options, "cpus-per-gpu"))
    text = f"ncpus={cpus}:mpiprocs={tasks}" + (f":ngpus={gpus}" if gpus else "")
    text += "".join(f":{name}={amount}" for name, amount in site_resources(options).items())
    return text, gpus * number_of(options, "mem-per-gpu")


def _on_each_node(options: Options, shape: Geometry, least: int, most: int) -> Resources:
    chunk, memory = _node(options, shape, shape.tasks_per_node or 1, 0)
    count = str(least) if least == most else f"{least}-{most}"
    resources = {"select": f"{count}:{chunk}", "place": "scatter"}
    if not any(shape.gpus[:3]) and not any(name in options for name in _SIZING):
        resources = {}  # so that the queue's default applies
    if memory := memory or number_of(options, "mem"):
        fixed = least == most and resources
        resources |= {"mem": f"{memory * least}mb"} if fixed else {"host_mem": f"{memory}mb"}
    return resources


def _spread_evenly(options: Options, shape: Geometry, nodes: int) -> Resources:
    if nodes > _MOST_SPREAD_NODES:
        raise SlurmError(NO_SUCH_NODES, f"it asks for {nodes} nodes")
    tasks = shape.tasks or nodes * (shape.tasks_per_node or 1)
    shares = zip(_shares(tasks, nodes), _shares(shape.gpus.total, nodes), strict=True)
    chunks = []
    for share, same in groupby(shares):
        chunk, memory = _node(options, shape, *share)
        memory = memory or number_of(options, "mem")
        chunks.append(f"{len(list(same))}:{chunk}" + (f":mem={memory}mb" if memory else ""))
    return {"select": "+".join(chunks), "place": "scatter"}


def _shares(total: int, among: int) -> Iterator[int]:
    return (total // among + (position < total % among) for position in range(among))


def _task_by_task(options: Options, shape: Geometry) -> Resources:
    gpus, per_gpu = shape.gpus, number_of(options, "mem-per-gpu")
    cpus = max(shape.cpus_per_task, gpus.per_task * number_of(options, "cpus-per-gpu"))
    select = f"{shape.tasks}:ncpus={cpus}"
    resources = {"place": "free"}
    if shape.least_nodes > 1 or shape.most_nodes:
        resources["hosts"] = f"{shape.least_nodes or 1}-{shape.most_nodes or shape.tasks}"
    per_node = shape.tasks_per_node
    if gpus.per_node:
        resources["host_gpus"] = str(gpus.per_node)
        if gpus.per_task:
            per_node = min(per_node or shape.tasks, gpus.per_node // gpus.per_task or 1)
    elif gpus.per_task:
        select += f":ngpus={gpus.per_task}" + f":mem={gpus.per_task * per_gpu}mb" * bool(per_gpu)
    if per_node:
        resources["host_pieces"] = str(per_node)
    if memory := number_of(options, "mem") or gpus.per_node * per_gpu:
        resources["host_mem"] = f"{memory}mb"
    return {"select": select} | resources


def _with_the_rest(options: Options, shape: Geometry, resources: Resources) -> Resources:
    if "exclusive" in options:
        resources["place"] = f"{resources.get('place', 'scatter')}:whole"
    if any(options.get(name) == "0" for name in ("mem", "mem-per-cpu")):
        resources["host_mem"] = "all"
    elif per_cpu := number_of(options, "mem-per-cpu"):
        resources["pmem"] = f"{per_cpu}mb"
    if "select" not in resources and resources.get("host_mem", "all") != "all":
        resources["mem"] = resources.pop("host_mem")
    if shape.gpus.model:
        resources["gpu_type"] = shape.gpus.model
    if shape.hosts:
        chooses = len(shape.hosts) > shape.least_nodes or len(shape.hosts) == shape.most_nodes
        chooses |= not shape.tasks and len(shape.hosts) == (shape.most_nodes or shape.least_nodes)
        resources["hostlist" if chooses else "required_hosts"] = "+".join(shape.hosts)
    return resources
