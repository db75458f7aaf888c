"""Refuses resources that a job would not really get, and warns of those that have no effect."""

import re
from collections.abc import Iterable, Sequence
from math import ceil

from torsion.model.cluster.attributes import split_list
from torsion.model.cluster.node import GPU_TYPE
from torsion.model.errors import Code, Refused, did_you_mean, listed
from torsion.model.job.job import Job
from torsion.model.job.spec import JobSpec
from torsion.model.resources.definitions import Definition
from torsion.model.resources.extensions import read_hint
from torsion.model.resources.parsing import GPU_MODES, SELECT_KEYS, chunk_vmem, parse_request
from torsion.model.resources.request import Arrangement, Chunk, ResourceRequest
from torsion.model.resources.resource_names import (
    HINTS,
    KNOWN,
    LEAST_MEMORY,
    RESERVED,
    Resources,
    bad_value,
    limit,
    normalize_all,
)
from torsion.model.resources.site import SiteResources
from torsion.model.units import format_size
from torsion.server.core.state import ServerState

_MEMORY_LIMITS = ("mem", "pmem", "vmem", "pvmem")
_MEMORY_SOURCES = ("nodes", "select", "mem", "pmem", "mppmem", "dmem", "host_mem")


def site_resources(state: ServerState) -> set[str]:
    names = {*state.settings.items("extra_resc"), *state.settings.each("resources_available")}
    return names.union(
        state.settings.resources.names,
        *(queue.each("resources_available") for queue in state.queues.values()),
    )


def checked_resources(
    state: ServerState, typed: Resources, hints: Iterable[str] = ()
) -> dict[str, str]:
    """Returns the resources in normal form, with those that `-W x=` and `select` imply."""
    hinted: dict[str, str] = {}
    for hint in hints:
        try:
            hinted |= read_hint(hint)
        except ValueError as error:
            raise bad_value("x", hint, error) from None
    resources = normalize_all(hinted | dict(typed), site_resources(state))
    site = state.settings.resources
    for name in resources.keys() - RESERVED:
        if definition := site.find(name):
            resources[name] = _normal_value(definition, resources[name])
            _require_askable(definition, resources[name])
            continue
        if name in KNOWN:
            continue
        holders = (state.settings, *state.queues.values())
        counted = any(each.each("resources_available").get(name, "").isdigit() for each in holders)
        if counted and not re.fullmatch("[0-9]{1,9}", resources[name]):
            raise bad_value(name, resources[name], "write a whole number")
    for source in resources.keys() & ("nodes", "select"):
        chunks = parse_request({source: resources[source]}).chunks
        _require_no_conflict(site, chunks, resources, source)
        for chunk in chunks:
            for name in (*(name for name, _ in chunk.named), *chunk.labels):
                if definition := site.find(name):
                    _require_askable(definition, dict(chunk.named).get(name, "True"))
    if "default_chunk" in resources:
        raise bad_value("default_chunk", resources["default_chunk"], "put these in select")
    if vmem := chunk_vmem(resources):
        resources.setdefault("vmem", f"{ceil(vmem / 1024)}kb")
    return resources


def _require_no_conflict(
    site: SiteResources, chunks: Sequence[Chunk], resources: Resources, source: str
) -> None:
    """A value for the whole job would have no effect if each chunk had one of its own."""
    own = [{name.lower(): text for name, text in chunk.named} for chunk in chunks]
    for name, text in resources.items() if all(own) else ():
        if not (definition := site.find(name)) or not all(name.lower() in each for each in own):
            continue
        values = [_normal_value(definition, each[name.lower()]) for each in own]
        amounts = (site.amount(name, value) or 0 for value in values)
        total = sum(chunk.count * amount for chunk, amount in zip(chunks, amounts, strict=True))
        if set(values) != {text} and site.amount(name, text) != total:
            raise bad_value(name, text, f"{source} gives each chunk another; leave one of them out")


def _normal_value(definition: Definition, text: str) -> str:
    try:
        return definition.normalize(text)
    except ValueError as error:
        raise bad_value(definition.name, text, error) from None


def _require_askable(definition: Definition, text: str) -> None:
    if "r" in definition.flag or "i" in definition.flag:
        raise bad_value(definition.name, text, "only the site's defaults set it; leave it out")


def require_defined_defaults(state: ServerState, values: Resources) -> None:
    """Refuses settings of the server or a queue that would get every job refused."""
    for name in ("nodes", "select", "place"):
        if text := values.get(f"resources_default.{name}"):
            _require_defined(state, {name: text}, parse_request({name: text}))
    for name in split_list(values.get("node_group_key", "")):
        _require_group(state, name, "node_group_key", values["node_group_key"])


def _require_defined(state: ServerState, asked: Resources, request: ResourceRequest) -> None:
    """Checks the site's resources in the chunks, which the parser takes on trust."""
    site = state.settings.resources
    for name, text in (each for chunk in request.chunks for each in chunk.named):
        source = next((each for each in ("select", "nodes") if each in asked), "default_chunk")
        definition = site.find(name)
        if definition and definition.on_nodes:
            _normal_value(definition, text)
            continue
        if definition or name in site_resources(state) or name in KNOWN:
            advice = f"{name} is for the whole job; put a comma before it, not a colon"
        else:
            built_in = SELECT_KEYS if source == "select" else ("ppn", "gpus", "mem")
            own = (each for each in state.settings.named("resource") if each not in built_in)
            known = [*built_in, GPU_TYPE, *(n for n in own if (x := site.find(n)) and x.on_nodes)]
            taker = "a chunk" if source == "select" else source
            offered = listed(dict.fromkeys(known), 30)
            advice = f"{taker} takes {offered}, not {name}{did_you_mean(name, known)}"
        raise bad_value(source, asked.get(source, ""), advice)
    if request.hosts and request.hosts.group:
        _require_group(state, request.hosts.group, "place", asked["place"])


def _require_group(state: ServerState, name: str, source: str, text: str) -> None:
    definition = state.settings.resources.find(name)
    if name not in ("host", "vnode") and not (definition and definition.on_nodes):
        meant = did_you_mean(name, state.settings.resources.names)
        advice = f"nodes have no resource {name}{meant}; qmgr -c 'list resource' shows those with h"
        raise bad_value(source, text, advice)


def require_honoured(state: ServerState, spec: JobSpec) -> None:
    """Checks one task's request, which already has the queue's defaults in it."""
    if not spec.strict:
        return
    request, asked = spec.request, spec.resources
    _require_defined(state, asked, request)
    request = state.settings.resources.bind(request)
    _require_enough_memory(asked, request)
    if "mpiprocs" in asked:
        ranks = {chunk.ranks for chunk in request.chunks}
        total = sum(chunk.count * chunk.ranks for chunk in request.chunks)
        if limit(asked, "mpiprocs") not in (total, *ranks):
            advice = "give the ranks of each chunk, as in select=2:ncpus=8:mpiprocs=4"
            raise bad_value("mpiprocs", asked["mpiprocs"], advice)
    defined = {name.lower() for name in site_resources(state)} if request.counted else set()
    for name, count in request.counted:
        if count and name.lower() not in defined:
            source = next((n for n in ("gres", "software") if name in asked.get(n, "")), name)
            advice = (
                f"this cluster does not count {name}{did_you_mean(name, defined)}; leave it out, "
                f"or ask a manager to run qmgr -c 'set server resources_available.{name} = COUNT'"
            )
            raise bad_value(source, asked.get(source, str(count)), advice)


def _require_enough_memory(asked: Resources, request: ResourceRequest) -> None:
    """A node may get just one chunk, so each must be able to run by itself."""
    least = f"a job needs at least {format_size(LEAST_MEMORY)} of memory"
    for name in _MEMORY_LIMITS:
        if 0 < limit(asked, name) < LEAST_MEMORY:
            number = re.sub("[a-z]", "", asked[name])
            unit = "gb" if int(number) < 256 else "mb"
            advice = f"{least}; check the unit, and write for instance {name}={number}{unit}"
            raise bad_value(name, asked[name], advice)
    own = max(0, request.hosts.memory) if request.hosts else 0
    packed = request.arrangement is Arrangement.PACK
    for share in [request.memory] if packed else (chunk.memory + own for chunk in request.chunks):
        if 0 < share < LEAST_MEMORY:
            given = ",".join(f"{n}={asked[n][:80]}" for n in _MEMORY_SOURCES if n in asked)
            detail = f"{given}: that leaves {format_size(share)} for a node, and {least} on each"
            raise Refused(
                Code.BAD_VALUE, f"{detail}; ask for more, with a unit such as gb", "resources.mem"
            )


def require_kill_delay(state: ServerState, job: Job) -> None:
    most = state.queue_number(job.queue, "kill_delay")
    if (job.spec.kill_delay or 0) > most:
        detail = f"-K {job.spec.kill_delay} is over the kill_delay of queue {job.queue}, {most} s"
        raise Refused(Code.EXCEEDS_LIMITS, f"{detail}; ask for -K {most} or less")


def ineffective_hints(state: ServerState, spec: JobSpec) -> list[str]:
    """Returns a warning for each resource that is stored but has no effect."""
    labels = set(HINTS) - {"qos"} if state.settings.named("qos") else HINTS
    idle = [f"-l {name}" for name in spec.resources if name in labels]
    if "gpus=" in (nodes := spec.resources.get("nodes", "")):
        idle += [f"the GPU mode {word}" for word in re.split("[:+]", nodes) if word in GPU_MODES]
    return [f"{hint} is kept with the job, but has no effect on this cluster" for hint in idle]
