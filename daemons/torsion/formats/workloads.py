"""Reads workloads from accounting logs and from the Standard Workload Format (SWF)."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from math import ceil

from msgspec.structs import replace

from torsion.formats.torque.accounting_reader import (
    AccountingRecord,
    is_record,
    read_accounting,
    slots_by_host,
)
from torsion.formats.torque.config_text import excerpt
from torsion.model.cluster.node import GPU_TYPE, Node
from torsion.model.errors import Code, Refused
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.request import ResourceRequest
from torsion.model.resources.resource_names import EXTENSIONS, HINTS, UNSUPPORTED, normalize
from torsion.model.units import format_duration
from torsion.model.workload import Arrival, Workload

_SWF_FIELDS = 18
_SWF_NUMBER = re.compile(r"-?[0-9]{1,12}(?:\.[0-9]*)?")
_SWF_SIZE = re.compile(r";\s*(MaxProcs|MaxNodes)\s*:\s*([0-9]{1,9})\b", re.IGNORECASE)
_SWF_PARTIAL = (2, 3, 4)  # statuses of the pieces of a job that has a line of its own too
_SWF_POOL = "pool"
_NOT_REPLAYED = (
    *(name for name in HINTS if name != "qos"), *EXTENSIONS, *UNSUPPORTED,
    "advres", "nodect", "procct", "cput", "pcput", "vmem", "pvmem", "file",
)  # fmt: skip


def read_workload(files: Sequence[tuple[str, Iterable[str]]]) -> Workload:
    """Reads accounting logs or one SWF trace, each given as its name and lines. Raises Refused."""
    workload, seen = Workload(), set[tuple[str, ...]]()
    for source, lines in files:
        ahead, whole = tee(lines)
        first = next(filter(str.strip, ahead), "")
        del ahead  # or tee would keep the whole file for it
        if not first or is_record(first):
            _read_log(whole, source, workload, seen)
            continue
        _read_swf(whole, source, workload)
        if len(files) > 1:
            detail = f"{source} is a trace, with a clock and a machine of its own; replay it alone"
            raise Refused(Code.INVALID_REQUEST, detail)
    return workload


def _read_swf(lines: Iterable[str], source: str, workload: Workload) -> None:
    """The jobs of a trace ask only for processors, so the machine is one pool of slots."""
    sizes, widest = {}, 0
    for number, line in enumerate(lines, 1):
        if size := _SWF_SIZE.match(line.strip()):
            sizes[size[1].lower()] = int(size[2])
        if not (words := line.partition(";")[0].split()):
            continue
        if len(words) != _SWF_FIELDS or not all(map(_SWF_NUMBER.fullmatch, words)):
            detail = (
                f"{excerpt(line.strip())} is neither an accounting record nor the {_SWF_FIELDS} "
                "numbers, parted by blanks, of a job in the Standard Workload Format"
            )
            raise Refused(Code.INVALID_REQUEST, f"{source}:{number}: {detail}")
        _, at, _, runtime, used, _, _, asked, walltime, _, status, user, group, _, queue, *_ = map(
            float, words
        )
        slots = int(asked if asked > 0 else used)
        if status in _SWF_PARTIAL:
            continue
        if runtime < 0 or slots < 1 or at < 0:
            workload.notes["were left out: they have no submit time, run time or processors"] += 1
            continue
        runtime = max(runtime, 1.0)
        if walltime <= 0:
            workload.notes["have no requested time; the run time stands in"] += 1
        walltime = ceil(walltime if walltime > 0 else runtime)
        resources = {"procs": str(slots), "walltime": format_duration(walltime)}
        names = (
            f"user{user:.0f}",
            f"group{group:.0f}",
            "",
            f"q{queue:.0f}" if queue >= 0 else "batch",
        )
        workload.arrivals.append(Arrival(at, runtime, resources, *names))
        widest = max(widest, slots)
    if widest:
        _grow(workload, _SWF_POOL, sizes.get("maxprocs") or max(widest, sizes.get("maxnodes", 0)))


def _read_log(
    lines: Iterable[str], source: str, workload: Workload, seen: set[tuple[str, ...]]
) -> None:
    damaged: list[str] = []
    for record in read_accounting(lines, source, damaged):
        if not record.ends_a_run:
            continue
        if record.run in seen:
            workload.notes["were left out: the same run was read already"] += 1
            continue
        try:
            arrival = _arrival(record)
            _learn_nodes(record, parse_request(arrival.resources), workload)
        except KeyError as error:
            workload.notes[f"were left out: they have no {error.args[0]} field"] += 1
        except (ValueError, Refused) as error:
            cause = error.detail if isinstance(error, Refused) else str(error)
            workload.notes[f"were left out: {cause}"] += 1
        else:
            workload.arrivals.append(arrival)
            seen.add(record.run)
    if damaged:
        workload.notes[f"were left out: their lines are damaged, as at {damaged[0]}"] += len(
            damaged
        )


def _arrival(record: AccountingRecord) -> Arrival:
    fields = record.fields
    start, end = _time(record, "start"), _time(record, "end")
    if not 0 < start <= end:
        raise ValueError("it never started")
    eligible = next((name for name in ("etime", "qtime") if fields.get(name, "0") != "0"), "ctime")
    return Arrival(
        at=min(start, _time(record, eligible)),
        runtime=max(1, end - start),
        resources=dict(_resources(record.each("Resource_List"))),
        user=fields["user"],
        group=fields.get("group", ""),
        account=fields.get("account", ""),
        queue=fields.get("queue", "batch"),
        project=fields.get("project", ""),
    )


def _time(record: AccountingRecord, name: str) -> int:
    if not re.fullmatch("[0-9]{1,12}", record.fields[name]):
        raise ValueError(f"its {name} is not a time in seconds")
    return int(record.fields[name])


def _resources(listed: dict[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in listed.items():
        # Torque copies `nodes` into neednodes, and Maui then overwrites it with the hosts chosen.
        echoed = name == "neednodes" and (value == listed.get("nodes") or re.search("[+=]", value))
        # PBS Pro lists a job's totals beside the `select` that they come from.
        summed = "select" in listed and name in ("nodes", "ncpus", "mem", "ngpus", "mpiprocs")
        if name not in _NOT_REPLAYED and not echoed and not summed:
            yield name, normalize(name, value)


def _learn_nodes(record: AccountingRecord, request: ResourceRequest, workload: Workload) -> None:
    """A node has at least the slots, GPUs and properties that a job was seen to use on it."""
    everywhere = set.intersection(*(set(chunk.labels) for chunk in request.chunks))
    named = set.intersection(*(set(chunk.named) for chunk in request.chunks))
    named.update(each for each in request.named if each[0] == GPU_TYPE)
    words = sorted((name, text) for name, text in named if re.fullmatch(r"[A-Za-z][\w.-]*", text))
    gpus = record.fields.get("exec_gpus", "")
    gpus_by_host = slots_by_host(gpus.replace("-gpu/", "/")) if gpus else {}
    for name, slots in slots_by_host(record.fields["exec_host"]).items():
        node = _grow(workload, name, max(slots, default=0) + 1)
        used = max(gpus_by_host.get(name, ()), default=min(c.gpus for c in request.chunks) - 1) + 1
        for resource, word in words:
            workload.values.setdefault(resource, {}).setdefault(name, {})[word] = None
        new = sorted(label for label in everywhere if not node.has(label))
        workload.nodes[name] = replace(
            node, gpus=max(node.gpus, used), properties=(*node.properties, *new)
        )


def _grow(workload: Workload, name: str, slots: int) -> Node:
    node = workload.nodes.get(name) or Node(name, down=False)
    workload.nodes[name] = replace(node, np=max(node.np, slots))
    return workload.nodes[name]
