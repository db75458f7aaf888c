"""Checks a request against resources_max and resources_min, however either of them is spelt.

A limit is compared with the parsed request, so `resources_max.gres=gpu:1` binds `nodes=1:gpus=2`,
and `resources_max.pmem` binds `dmem` and `mem`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from math import inf

from torsion.model.errors import Code, Refused
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.request import ResourceRequest
from torsion.model.resources.resource_names import KNOWN, SIZES, TIMES, WIDTHS, Resources, amount
from torsion.model.units import format_size, parse_size
from torsion.server.core.state import ServerState
from torsion.server.core.submit.feasibility import fewest_hosts

MEMORY_PER_PROCESS = ("pmem", "mppmem", "dmem")

# What the job asks for, what the limit allows, and the first of those in words. An amount is None
# if it is no quantity.
_Comparison = tuple[float | None, int | None, str]


def require_within(
    state: ServerState,
    owner: str,
    bound: str,
    name: str,
    value: str,
    asked: Resources,
    request: ResourceRequest,
) -> None:
    """`bound` is "max" or "min". `owner` is `queue NAME` or `qos NAME`.

    `asked` leaves out the queue's defaults, which `request` includes.
    """
    for wanted, allowed, shown in _comparisons(state, name, value, asked, request):
        if wanted is None or allowed is None:
            continue
        if wanted > allowed if bound == "max" else wanted < allowed:
            raise Refused(
                Code.EXCEEDS_LIMITS,
                f"cannot satisfy {owner.split()[0]} {bound} {name} requirement: the job asks for "
                f"{shown}, and {owner} takes at {'most' if bound == 'max' else 'least'} {value}",
                f"resources.{name}",
            )


def _comparisons(
    state: ServerState, name: str, value: str, asked: Resources, request: ResourceRequest
) -> Iterator[_Comparison]:
    allowed = _quantity(name, value)
    match name:
        case "nodes" | "select":
            yield from _of_chunks(state, name, value, request)
        case "nodect":
            hosts = fewest_hosts(state, request)
            yield hosts, allowed, f"{hosts} nodes"
        case "ncpus" | "procs" | "procct" | "size":
            yield request.slots, allowed, f"{request.slots} slots"
        case "mppwidth":
            ranks = request.slots // (amount("mppdepth", asked.get("mppdepth", "1")) or 1)
            yield ranks, allowed, f"{ranks} ranks"
        case "mppnppn" | "tpn" | "mpiprocs":
            yield from ((c.ranks, allowed, f"{c.ranks} ranks on a node") for c in request.chunks)
        case "mppdepth":
            depths = (chunk.slots // chunk.ranks or 1 for chunk in request.chunks)
            yield from ((depth, allowed, f"{depth} slots for each rank") for depth in depths)
        case "gpus" | "ngpus":
            yield request.gpus, allowed, f"{request.gpus} GPUs"
        case "gres" | "software":
            yield from _of_generic_resources(name, value, request)
        case _ if (site := state.settings.resources).find(name):
            if (count := _count_of(name, site.bind(request))) or name in asked:
                yield count, site.amount(name, value), f"{name}={site.shown(name, count)}"
        case _ if name not in KNOWN and value.isdigit():  # a counted resource of the site's
            if (count := _count_of(name, request)) or name in asked:
                yield count, allowed, f"{name}={count}"
        case _:
            if name in asked:
                wanted = _quantity(name, asked[name])
                if wanted == 0 and allowed and name in TIMES + SIZES:
                    yield inf, allowed, f"{name}=0, which means no limit"
                else:
                    yield wanted, allowed, f"{name}={asked[name]}"
            if name == "mem" or name in MEMORY_PER_PROCESS:
                yield from _of_memory(name, allowed, asked, request)


def _quantity(name: str, value: str) -> int | None:
    """Also reads the sizes that are stored as they were typed: dmem, mppmem and the site's own."""
    if name in ("dmem", "mppmem") or name not in KNOWN:
        with suppress(ValueError):
            return parse_size(value)
    return amount(name, value)


def _of_chunks(
    state: ServerState, name: str, value: str, request: ResourceRequest
) -> Iterator[_Comparison]:
    """A limit such as `nodes=2:ppn=4` bounds the nodes, and the total of all else that it names."""
    limit, hosts = parse_request({name: value}), fewest_hosts(state, request)
    yield hosts, limit.pieces, f"{hosts} nodes"
    if "ppn" in value.lower() or "ncpus" in value.lower():
        yield request.slots, limit.slots, f"{request.slots} slots"
    if "gpus=" in value.lower():
        yield request.gpus, limit.gpus, f"{request.gpus} GPUs"
    if limit.memory and request.memory:
        yield request.memory, limit.memory, f"{format_size(request.memory)} of memory"


def _of_generic_resources(name: str, value: str, request: ResourceRequest) -> Iterator[_Comparison]:
    """As in a request, GPUs are counted on each node, and licences for the whole job."""
    try:
        limit = parse_request({name: value}, strict=True)
    except Refused:  # an earlier release stored any text, and ignored it
        return
    if limit.gpus or re.search(r"\bgpus?[:@=]0", value, re.IGNORECASE):
        yield from ((c.gpus, limit.gpus, f"{c.gpus} GPUs on a node") for c in request.chunks)
    for resource, allowed in limit.counted:
        count = _count_of(resource, request)
        yield count, allowed, f"{count} of {resource}"


def _count_of(resource: str, request: ResourceRequest) -> int:
    return sum(count for name, count in request.counted if name.lower() == resource.lower())


def _of_memory(
    name: str, allowed: int | None, asked: Resources, request: ResourceRequest
) -> Iterator[_Comparison]:
    """A limit on memory binds a job that asks for memory under another name, or in its chunks."""
    others = [each for each in ("mem", *MEMORY_PER_PROCESS) if each in asked and each != name]
    others += ["host_mem"] * (asked.get("host_mem", "all") != "all")
    if not others and not any("mem=" in asked.get(each, "").lower() for each in WIDTHS):
        return
    if not request.memory:
        if others and allowed:
            yield inf, allowed, f"{others[0]}=0, which means no limit"
    elif name == "mem":
        yield request.memory, allowed, f"{format_size(request.memory)} of memory"
    else:
        for per_slot in (chunk.memory // chunk.slots for chunk in request.chunks if chunk.memory):
            yield per_slot, allowed, f"{format_size(per_slot)} of memory for each slot"
