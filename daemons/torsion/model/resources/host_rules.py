"""Parses the resources of `-l` that speak of a job's hosts rather than of its chunks."""

import re
from collections.abc import Sequence

from torsion.model.resources import labels
from torsion.model.resources.extensions import conflict
from torsion.model.resources.request import ALL_MEMORY, Arrangement, Chunk, HostRules
from torsion.model.resources.resource_names import OF_HOSTS, Resources, bad_value, limit
from torsion.model.units import parse_count, parse_size

# The start of `select=2-4:ncpus=8`.
RANGED_COUNT = re.compile(r"([0-9]{1,9})-([0-9]{1,9})(?=:|$)")


def parse_host_rules(
    resources: Resources, chunks: Sequence[Chunk], arrangement: Arrangement, group: str
) -> HostRules | None:
    """Returns None for a job that has no such rule. Raises Refused."""
    ranged = RANGED_COUNT.match(resources.get("select", ""))
    whole = "whole" in resources.get("place", "").lower().split(":")
    if not (group or whole or ranged or any(name in resources for name in OF_HOSTS)):
        return None
    pieces = sum(chunk.count for chunk in chunks)
    least, most = (pieces, pieces) if arrangement is Arrangement.SCATTER else (1, 0)
    if ranged:
        most = int(ranged[2])
        if most < least or len(chunks) > 1 or arrangement is not Arrangement.SCATTER:
            advice = "a range must rise, and is for one kind of chunk with place=scatter"
            raise bad_value("select", resources["select"], advice)
    for name in ("hosts", "host_pieces"):
        if name in resources and (len(chunks) > 1 or arrangement is not Arrangement.FREE):
            raise bad_value(name, resources[name], "it is for one kind of chunk with place=free")
    most_pieces = limit(resources, "host_pieces")
    if "hosts" in resources:
        least, most = _bounds(resources["hosts"], pieces)
    if most_pieces:
        least = max(least, -(-pieces // most_pieces))
        if 0 < most < least:
            raise conflict(resources, "hosts", "host_pieces")
    required = _required(resources, 1 if arrangement is Arrangement.PACK else most or pieces)
    memory = resources.get("host_mem", "0")
    return HostRules(
        least=least if ranged else max(least, len(required)),
        most=most,
        grows=most > pieces and bool(ranged),
        most_pieces=most_pieces,
        gpus=limit(resources, "host_gpus"),
        memory=ALL_MEMORY if memory == "all" else parse_size(memory),
        whole=whole,
        required=required,
        group=group,
    )


def _bounds(text: str, pieces: int) -> tuple[int, int]:
    first, dash, last = text.partition("-")
    try:
        least = parse_count(first, 1)
        most = parse_count(last, least) if dash else least
    except ValueError:
        raise bad_value("hosts", text, "write a count, or a rising range such as 2-4") from None
    if least > pieces:
        raise bad_value("hosts", text, f"each host gets a chunk, and the job has only {pieces}")
    return least, min(most, pieces)


def _required(resources: Resources, most: int) -> tuple[str, ...]:
    if "required_hosts" not in resources:
        return ()
    try:
        names = labels.names_in(resources["required_hosts"])
        if len(names) > most:
            raise ValueError(f"that is {len(names)} hosts, and the job can use only {most}")
    except ValueError as error:
        raise bad_value("required_hosts", resources["required_hosts"], error) from None
    return names
