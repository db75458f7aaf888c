"""Parsing the resources of `-l`, in Torque's and PBS Pro's spellings, into a ResourceRequest."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from torsion.model.errors import Refused
from torsion.model.resources.extensions import conflict, node_labels, translated
from torsion.model.resources.host_rules import RANGED_COUNT, parse_host_rules
from torsion.model.resources.labels import PLAIN
from torsion.model.resources.request import Arrangement, Chunk, EnforcedLimits, ResourceRequest
from torsion.model.resources.resource_names import (
    KNOWN,
    RESERVED,
    WIDTHS,
    Resources,
    bad_value,
    limit,
)
from torsion.model.units import parse_count, parse_size

GPU_MODES = ("default", "shared", "exclusive", "exclusive_process", "exclusive_thread")
_LICENCE = r"([A-Za-z][\w.-]*)(?:[:+=]([0-9]{1,9}))?"
_NODE_KEYS = ("ppn", "gpus", "mem")
SELECT_KEYS = ("ncpus", "mem", "vmem", "ngpus", "mpiprocs", "ompthreads", "host", "vnode", "arch")
# The resources of a whole job that replace one of default_chunk, besides that of its own name.
_SAME_AS = {"mem": ("pmem", "host_mem"), "ngpus": ("gpus", "host_gpus")}


def parse_request(
    resources: Resources, exclusive: bool = False, strict: bool = False
) -> ResourceRequest:
    """Raises Refused if the resources are malformed or contradict one another.

    Equal resources give the same object. Extensions such as hostlist count only if
    `strict`; see `JobSpec.strict`.
    """
    return _parse_request(tuple(resources.items()), exclusive, strict)


@lru_cache(maxsize=16384)
def _parse_request(
    items: tuple[tuple[str, str], ...], exclusive: bool, strict: bool
) -> ResourceRequest:
    resources, labels = dict(items), tuple[str, ...]()
    if strict:
        resources, labels = translated(resources), node_labels(resources)
    chunks, arrangement = _chunks(resources)
    group = ""
    for typed in resources.get("place", "").split(":"):
        word = typed.lower()
        if word.startswith("group=") and PLAIN.fullmatch(typed[6:]):
            group = typed[6:]
        elif word in ("excl", "exclhost", "whole"):
            exclusive = True
        elif word in ("free", "pack", "scatter", "vscatter"):
            arrangement = Arrangement(word.removeprefix("v"))
        elif word not in ("", "shared"):
            advice = "use free, pack or scatter, shared, excl or whole, and group=RESOURCE"
            raise bad_value("place", resources["place"], advice)
    for word in resources.get("nodes", "").lower().split("#")[1:]:
        if word not in ("excl", "shared"):
            raise bad_value("nodes", resources["nodes"], "after # only excl or shared may follow")
        exclusive |= word == "excl"
    policy = resources.get("naccesspolicy", "").lower()
    if strict:  # the GPUs in a queue's default for `nodes` must not hide a request for more
        gpus = limit(resources, "gpus") or limit(resources, "ngpus")
        chunks = [
            replace(chunk, gpus=max(chunk.gpus, gpus), labels=chunk.labels + labels)
            for chunk in chunks
        ]
    try:
        hosts = parse_host_rules(resources, chunks, arrangement, group)
    except (Refused, ValueError):
        if strict:
            raise
        hosts = None  # A stored job may have one of these names from the site's extra_resc.
    return ResourceRequest(
        chunks=tuple(_with_job_wide_resources(chunks, resources)),
        arrangement=arrangement,
        exclusive=exclusive or policy in ("singlejob", "singletask"),
        walltime=limit(resources, "walltime"),
        counted=tuple(each for each in _counted(resources) if each[0] != "gpus"),
        reservation=resources.get("advres", ""),
        limits=parse_limits(resources),
        nice=limit(resources, "nice"),
        named=tuple(each for each in items if each[0] not in RESERVED),
        hosts=hosts,
    )


def parse_limits(resources: Resources) -> EnforcedLimits:
    return EnforcedLimits(
        cpu_time=limit(resources, "cput"),
        memory=limit(resources, "mem"),
        virtual_memory=limit(resources, "vmem"),
        process_cpu_time=limit(resources, "pcput"),
        process_virtual_memory=limit(resources, "pvmem"),
        file_size=limit(resources, "file"),
    )


def chunk_vmem(resources: Resources) -> int:
    """The vmem of all chunks of `select`, which is limited for the job as a whole."""
    if "vmem=" not in resources.get("select", "").lower():
        return 0
    try:
        parts = [_split(part) for part in _least(resources["select"]).split("+")]
        if not all("vmem" in settings for _, settings, _ in parts):
            raise ValueError("give vmem in every chunk or in none")
        return sum(count * parse_size(settings["vmem"]) for count, settings, _ in parts)
    except ValueError as error:
        raise bad_value("select", resources["select"], error) from None


def _chunks(resources: Resources) -> tuple[list[Chunk], Arrangement]:
    if "nodes" in resources and "select" in resources:
        raise conflict(resources, "nodes", "select")
    counts = [name for name in ("ncpus", "procs") if name in resources]
    for name in counts:
        if limit(resources, name) < 1:
            raise bad_value(name, resources[name], "a job needs at least one slot")
    defaults = _chunk_defaults(resources)
    if "select" in resources:
        chunks = _parse("select", resources, defaults)
        source, defaults, ranged = "select", {}, RANGED_COUNT.match(resources["select"])
        arrangement = Arrangement.SCATTER if ranged else Arrangement.FREE
    elif "nodes" in resources:
        source, chunks, arrangement = "nodes", _parse("nodes", resources), Arrangement.SCATTER
        if counts and "ppn" not in resources["nodes"].lower() and sum(c.count for c in chunks) == 1:
            slots = limit(resources, counts[0])
            chunks = [replace(chunks[0], slots=slots, ranks=slots)]
    elif "ncpus" in resources:
        slots = limit(resources, "ncpus")
        ranks = limit(resources, "mpiprocs") or slots
        source, chunks, arrangement = "ncpus", [Chunk(1, slots, ranks=ranks)], Arrangement.FREE
    else:
        count = limit(resources, "procs") or 1
        source, chunks, arrangement = "procs", [Chunk(count)], Arrangement.FREE
    for name in counts:
        if limit(resources, name) != sum(chunk.count * chunk.slots for chunk in chunks):
            raise conflict(resources, source, name)
    if defaults:
        (default,) = _parse("select", {"select": "1"}, defaults)
        has_width = any(name in resources for name in WIDTHS)
        chunks = [_filled_in(chunk, default) for chunk in chunks] if has_width else [default]
    return chunks, arrangement


def _chunk_defaults(resources: Resources) -> dict[str, str]:
    """What default_chunk gives, without that which the job asks for as a whole."""
    if "default_chunk" not in resources:
        return {}
    given = {name.lower() for name in resources}
    try:
        defaults = _split(resources["default_chunk"])[1]
    except ValueError as error:
        raise bad_value("default_chunk", resources["default_chunk"], error) from None
    return {k: v for k, v in defaults.items() if given.isdisjoint((k, *_SAME_AS.get(k, ())))}


def _filled_in(chunk: Chunk, default: Chunk) -> Chunk:
    return replace(
        chunk,
        gpus=chunk.gpus or default.gpus,
        memory=chunk.memory or default.memory,
        labels=chunk.labels + default.labels,
        named=tuple(dict(default.named + chunk.named).items()),
    )


def _parse(name: str, resources: Resources, defaults: Resources | None = None) -> list[Chunk]:
    text = resources[name].partition("#")[0]
    try:
        if name == "nodes":
            return [_nodes_chunk(*_split(part)) for part in text.split("+")]
        return [
            _select_chunk(count, {**(defaults or {}), **settings}, labels)
            for count, settings, labels in map(_split, _least(text).split("+"))
        ]
    except ValueError as error:
        raise bad_value(name, resources[name], error) from None


def _least(select: str) -> str:
    """`2-4:ncpus=8` as `2:ncpus=8`."""
    ranged = RANGED_COUNT.match(select)
    return ranged[1] + select[ranged.end() :] if ranged else select


def _split(part: str) -> tuple[int, dict[str, str], list[str]]:
    """`2:ppn=8:ib` as its count, its settings and its bare words."""
    words = part.split(":")
    count = parse_count(words.pop(0), least=1) if re.fullmatch("[-0-9]+", words[0]) else 1
    settings, labels = {}, []
    for word in words:
        key, equals, value = word.partition("=")
        if not PLAIN.fullmatch(key):
            raise ValueError(f"'{word}' is not a count, a host, a property or a setting")
        if equals and not value:
            raise ValueError(f"{key} has no value")
        if equals:
            settings[key.lower()] = value
        else:
            labels.append(word)
    return count, settings, labels


def _count(settings: dict[str, str], key: str, default: int, least: int = 0) -> int:
    try:
        return parse_count(settings[key], least) if key in settings else default
    except ValueError as error:
        raise ValueError(f"for {key}, {error}") from None


def _nodes_chunk(count: int, settings: dict[str, str], labels: list[str]) -> Chunk:
    for key in settings:
        if key in SELECT_KEYS and key not in _NODE_KEYS:
            raise ValueError(f"nodes takes ppn, gpus and mem, not {key}")
        if key in KNOWN and key not in _NODE_KEYS:
            raise ValueError(f"{key} is a resource of its own; put a comma before it, not a colon")
    slots, gpus = _count(settings, "ppn", 1, least=1), _count(settings, "gpus", 0)
    wanted = tuple(label for label in labels if not (gpus and label in GPU_MODES))
    named = tuple(each for each in settings.items() if each[0] not in _NODE_KEYS)
    return Chunk(count, slots, gpus, parse_size(settings.get("mem", "0")), slots, 0, wanted, named)


def _select_chunk(count: int, settings: dict[str, str], labels: list[str]) -> Chunk:
    named = []
    for key, value in settings.items():
        if key in ("host", "vnode"):
            labels.append(value)
        elif key == "arch":
            labels += node_labels({key: value})
        elif key in SELECT_KEYS:
            continue
        elif value.lower() == "true":
            labels.append(key)
        elif key in RESERVED or key == "ppn":
            raise ValueError(f"a chunk takes {', '.join(SELECT_KEYS)}, not {key}")
        else:
            named.append((key, value))
    slots = _count(settings, "ncpus", 1, least=1)
    return Chunk(
        count=count,
        slots=slots,
        gpus=_count(settings, "ngpus", 0),
        memory=parse_size(settings.get("mem", "0")),
        ranks=min(_count(settings, "mpiprocs", 1), 4096) or 1,
        threads=_count(settings, "ompthreads", slots, least=1),
        labels=tuple(labels),
        named=tuple(named),
    )


def _with_job_wide_resources(chunks: list[Chunk], resources: Resources) -> Iterator[Chunk]:
    slots = sum(chunk.count * chunk.slots for chunk in chunks)
    memory, per_slot = limit(resources, "mem"), limit(resources, "pmem")
    gpus = limit(resources, "gpus") or limit(resources, "ngpus")
    gpus = gpus or dict(_counted(resources)).get("gpus", 0)
    labels = tuple(
        word
        for name in ("neednodes", "feature", "host")
        for word in re.split("[:+]", resources.get(name, ""))
        # Torque's own neednodes repeats the node request; only its properties add anything.
        if PLAIN.fullmatch(word) and not word.isdigit()
    )
    if gpus and "procs" in resources and chunks[0].count > 1:
        other = next(name for name in ("gpus", "ngpus", "gres", "software") if name in resources)
        advice = f"GPUs are counted on each node, so with {other} write nodes=N:ppn=M or ncpus=M"
        raise bad_value("procs", resources["procs"], advice)
    for chunk in chunks:
        # A queue's default pmem must not outgrow the memory that the job itself asks for.
        share = -(-memory * chunk.slots // slots) or per_slot * chunk.slots
        yield replace(
            chunk,
            gpus=chunk.gpus or gpus,
            memory=chunk.memory or share,
            labels=tuple(dict.fromkeys(chunk.labels + labels)),
        )


def _counted(resources: Resources) -> Iterator[tuple[str, int]]:
    """`matlab=2`, `gres=matlab:2` and `software=matlab+2` all ask for two."""
    for name, value in resources.items():
        if name in ("gres", "software"):
            if not re.fullmatch(f"{_LICENCE}(?:[:+%,]{_LICENCE})*", value):
                raise bad_value(name, value, "write NAME or NAME:COUNT, joined by +")
            for licence, count in re.findall(_LICENCE, value):
                yield licence, int(count or 1)
        elif name not in KNOWN and re.fullmatch("[0-9]{1,9}", value):
            yield name, int(value)
