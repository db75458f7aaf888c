"""What Torque stores for Moab, Maui or a Cray, turned into the resources that place a job."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from torsion.model.errors import Code, Refused
from torsion.model.resources import labels
from torsion.model.resources.resource_names import EXTENSIONS, WIDTHS, Resources, bad_value, limit
from torsion.model.units import parse_count, parse_size

_GPU = re.compile(
    r"(?:^|(?<=[:+%,]))gpus?(?::([A-Za-z][\w.-]*)(?=:[0-9]+$))?(?:[:+=]([0-9]{1,9}))?(?:$|[:+%,])",
    re.IGNORECASE,
)
# Each of these allows something that is never done to a job here, or that -r decides.
_PERMISSIONS = ("preemptee", "restartable", "suspendable")
# The last four ask not to share a node with other users. A whole node satisfies that.
_WHOLE_NODES = (
    "singlejob", "singletask", "singleuser", "singlegroup", "singleaccount", "uniqueuser",
)  # fmt: skip
_ARCHITECTURES = {"amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}


def read_hint(hint: str) -> Iterator[tuple[str, str]]:
    """`-W x=HOSTLIST:n7;QOS:high` as the resources that -l would give. Raises ValueError."""
    for item in re.split(r";|,(?= *[A-Za-z_]+[:=])", re.sub("['\"]", "", hint)):
        if found := re.fullmatch(r" *(\w+) *[:=]=? *(\S.*)", item):
            yield found[1].lower(), found[2].strip()
        elif item.strip():
            raise ValueError(f"'{item[:60]}' is not NAME:VALUE, such as HOSTLIST:node7")


def translated(resources: Resources) -> dict[str, str]:
    """The same request with no extension in it, and none of its labels. Raises Refused."""
    native = {name: value for name, value in resources.items() if name not in EXTENSIONS}
    if "gres" in resources:
        _take_gpus(native)
    _take_width(resources, native)
    for name in ("mppmem", "dmem"):
        if name in resources:
            with _blaming(resources, name) as value:
                depth = _count(resources, "mppdepth") if name == "mppmem" else 1
                native["pmem"] = str(-(-parse_size(value) // depth))
    if "naccesspolicy" in resources:
        with _blaming(resources, "naccesspolicy") as value:
            if value.lower() not in ("shared", *_WHOLE_NODES):
                raise ValueError(f"choose shared, or for whole nodes {', '.join(_WHOLE_NODES)}")
            native["naccesspolicy"] = "shared" if value.lower() == "shared" else "singlejob"
    for name in ("flags", "jobflags"):
        if name in resources:
            with _blaming(resources, name) as value:
                native |= _flags(value)
    if "advres" in resources:  # so that qalter -l advres= replaces a flag's reservation
        native["advres"] = resources["advres"]
    return native


def node_labels(resources: Resources) -> tuple[str, ...]:
    """What every node of the job must satisfy. Raises Refused."""
    found: list[str] = []
    for name in resources:
        with _blaming(resources, name) as value:
            found += _labels(name, value)
    return tuple(found)


@contextmanager
def _blaming(resources: Resources, name: str) -> Iterator[str]:
    try:
        yield resources[name]
    except ValueError as error:
        raise bad_value(name, resources[name], error) from None


def _labels(name: str, value: str) -> list[str]:
    match name:
        case "hostlist":
            if "*" in value:
                raise ValueError("to add other nodes to named ones, write nodes=NAME+COUNT")
            return [labels.any_of(value.strip("^"))]
        case "excludenodes":
            return [labels.none_of(value)]
        case "partition" if value.lower() not in ("all", "default"):
            return [labels.any_of(value)]
        case "arch" | "opsys" | "os" if value.lower() != "linux":
            return [labels.any_of(_ARCHITECTURES.get(value.lower(), value))]
        case "nodeset":
            found = re.fullmatch(r"(anyof|oneof|firstof)[:=]feature[:=](.+)", value, re.IGNORECASE)
            if not found or (found[1].lower() != "anyof" and not labels.PLAIN.fullmatch(found[2])):
                raise ValueError("a set of nodes is not chosen here; name one with feature=NAME")
            return [labels.any_of(found[2])]
        case "gres":
            return [gpu[1] for gpu in _GPU.finditer(value) if gpu[1]]
        case "feature" | "host" | "neednodes":
            words = re.split("[:+]", value)
            if name == "neednodes":  # Torque's own repeats the node request, with its counts
                words = re.split("[:+]", value.partition("#")[0])
                words = [word for word in words if "=" not in word and not word.isdigit()]
            return [
                labels.none_of(word[1:]) if word[0] == "!" else labels.any_of(word)
                for word in filter(None, words)
            ]
    return []


def _take_gpus(native: dict[str, str]) -> None:
    """`gres=gpu:2`, `gpu@2` and `gpu:a100:2` all ask for two on each node."""
    gres = native.pop("gres").replace("@", ":")
    if counts := [int(gpu[2] or 1) for gpu in _GPU.finditer(gres)]:
        native["gpus"] = str(max(*counts, limit(native, "gpus"), limit(native, "ngpus")))
    if licences := _GPU.sub("", gres).rstrip(":+%,"):
        native["gres"] = licences


def _count(resources: Resources, name: str) -> int:
    if name not in resources:
        return 1
    with _blaming(resources, name) as value:
        return parse_count(value, least=1)


def _take_width(resources: Resources, native: dict[str, str]) -> None:
    """Cray's mppwidth ranks of mppdepth cores, and tpn or mppnppn ranks on each node."""
    total = next((name for name in ("mppwidth", "size") if name in resources), "")
    per_node = next((name for name in ("mppnppn", "tpn") if name in resources), "")
    widths = [name for name in WIDTHS if name in resources]
    if "mppdepth" in resources and not total:
        raise bad_value("mppdepth", resources["mppdepth"], "give mppwidth too, or write ncpus=N")
    if total and len(widths) > 1:
        raise conflict(resources, *widths[:2])
    ranks, depth = _count(resources, total or "procs"), _count(resources, "mppdepth")
    each = _count(resources, per_node)
    if not per_node:
        if total:
            native |= {"select": f"{ranks}:ncpus={depth}"} if depth > 1 else {"procs": str(ranks)}
    elif total or widths == ["procs"]:
        sizes = [(ranks // each, each), (1, ranks % each)]
        chunks = (f"{n}:ncpus={size * depth}:mpiprocs={size}" for n, size in sizes if n and size)
        native.pop("procs", None)
        native |= {"select": "+".join(chunks), "place": f"{native.get('place', '')}:scatter"}
    elif widths in ([], ["nodes"]):
        nodes, mark, suffix = resources.get("nodes", "1").partition("#")
        if any(int(ppn) != each for ppn in re.findall("(?i)ppn=([0-9]{1,9})", nodes)):
            raise conflict(resources, "nodes", per_node)
        native["nodes"] = "+".join(f"{part}:ppn={each}" for part in nodes.split("+"))
        native["nodes"] += mark + suffix
    else:
        raise conflict(resources, widths[-1], per_node)


def conflict(resources: Resources, one: str, other: str) -> Refused:
    both = f"{one}={resources[one]} and {other}={resources[other]}"
    return Refused(Code.BAD_VALUE, f"{both} ask for different things; keep one of them")


def _flags(text: str) -> dict[str, str]:
    native, words = {}, iter(re.split("[:,=]", text))
    for word in words:
        if word.lower() == "advres":
            native["advres"] = next(words, "")
            if native["advres"].lower() in ("", "dedicated", *_PERMISSIONS):
                raise ValueError("name the reservation, as in ADVRES:NAME; `showres` lists them")
        elif word.lower() == "dedicated":
            native["naccesspolicy"] = "singlejob"
        elif word.lower() not in _PERMISSIONS:
            raise ValueError(f"{word[:60]} is not supported; leave it out")
    return native
