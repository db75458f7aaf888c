"""Shares out a run's slots, GPUs and memory among its steps. It does no I/O."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from msgspec.structs import replace

from torsion.model.errors import listed
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import Part
from torsion.protocol.steps import MOST_PER_NODE, StepRefused, StepRequest, StepShare

_NO_LIMIT = (1 << 60) - 1  # the most that a message may name


@dataclass
class _Room:
    """What is free of one part."""

    part: Part
    first_line: int
    slots: list[int]
    gpus: list[int]
    memory: int

    def slots_each(self, request: StepRequest) -> int:
        return request.slots_each or max(1, len(self.part.slots) // max(1, self.part.ranks))

    def capacity(self, request: StepRequest, overcommit: bool) -> int:
        """Returns how many of the step's processes fit."""
        each = self.slots_each(request)
        if len(self.gpus) < request.gpus_per_node or self.memory < request.memory_per_node:
            return 0
        return min(
            MOST_PER_NODE if overcommit else len(self.slots) // each,
            MOST_PER_NODE,
            request.most_per_node or _NO_LIMIT,
            len(self.gpus) // request.gpus_each if request.gpus_each else _NO_LIMIT,
            self.memory // (request.memory_per_slot * each or 1),
        )


class Allocation:
    def __init__(self, parts: Sequence[Part], exclusive: bool = False) -> None:
        self._exclusive = exclusive  # The job may use whole nodes, whatever its slots.
        self._whole = _rooms(parts)
        self._free = {room.part.node: room for room in _rooms(parts)}

    def refusal(self, request: StepRequest) -> StepRefused | None:
        """Says why the step would not fit even if it were the only one."""
        if unknown := [node for node in request.required_nodes if node not in self._free]:
            cause = f"the job has {listed(self._free)}, and not {listed(unknown)}"
            return StepRefused(cause, lacking="nodes")
        usable = self._free.keys() - set(request.excluded_nodes)
        if max(request.fewest_nodes, 1) > len(usable) or not usable >= set(request.required_nodes):
            cause = f"the step needs more nodes than the {len(usable)} that it may use"
            return StepRefused(cause, lacking="nodes")
        if self.place_overlapping(request) is not None:
            return None
        parts = [room.part for room in self._whole]
        gpus, memory = sum(len(part.gpus) for part in parts), min(part.memory for part in parts)
        if request.gpus > gpus or self._lacks(request, "gpus", "gpus_per_node", "gpus_each"):
            return StepRefused(f"the job's {gpus} GPUs do not suit the step", lacking="gpus")
        if self._lacks(request, "memory_per_node", "memory_per_slot"):
            cause = f"the step needs more memory than the job's {memory >> 20}mb on a node"
            return StepRefused(cause, lacking="memory")
        slots = sum(len(part.slots) for part in parts)
        cause = f"the step does not fit on the job's {slots} slots on {len(parts)} node(s)"
        return StepRefused(cause, lacking="slots")

    def place(self, request: StepRequest) -> tuple[StepShare, ...] | None:
        """Returns shares of what is free, or None if the step must wait. It takes nothing."""
        return _place(list(self._free.values()), request, overcommit=False)

    def place_overlapping(self, request: StepRequest) -> tuple[StepShare, ...] | None:
        """Prefers what is free, but also uses what other steps hold."""
        shares = self.place(request) or _place(self._whole, request, overcommit=False)
        if not shares and (request.overcommit or self._exclusive):
            return _place(self._whole, request, overcommit=True)
        return shares

    def must_overcommit(self, request: StepRequest) -> bool:
        return _place(self._whole, request, overcommit=False) is None

    def take(self, shares: Iterable[StepShare]) -> None:
        for share in shares:
            room = self._free[share.node]
            room.slots = [slot for slot in room.slots if slot not in share.slots]
            room.gpus = [gpu for gpu in room.gpus if gpu not in share.gpus]
            room.memory -= share.memory

    def give_back(self, shares: Iterable[StepShare]) -> None:
        for share in shares:
            room = self._free[share.node]
            room.slots = sorted([*room.slots, *share.slots])
            room.gpus = sorted([*room.gpus, *share.gpus])
            room.memory += share.memory

    def _lacks(self, request: StepRequest, *fields: str) -> bool:
        """Whether the step would fit if it did not ask for these."""
        return self.place_overlapping(replace(request, **dict.fromkeys(fields, 0))) is not None


def _rooms(parts: Sequence[Part]) -> list[_Room]:
    lines = accumulate((part.ranks for part in parts), initial=0)
    return [
        _Room(part, line, list(range(len(part.slots))), list(part.gpus), part.memory or _NO_LIMIT)
        for part, line in zip(parts, lines, strict=False)
    ]


def _place(
    rooms: list[_Room], request: StepRequest, overcommit: bool
) -> tuple[StepShare, ...] | None:
    if not (chosen := _choose(rooms, request, overcommit)):
        return None
    capacities = [room.capacity(request, overcommit) for room in chosen]
    counts = _deal(request.processes, capacities, evenly=not request.packed)
    gpus = _deal(request.gpus, [len(room.gpus) for room in chosen], evenly=True)
    return tuple(
        _share(room, request, count, most_gpus)
        for room, count, most_gpus in zip(chosen, counts, gpus, strict=True)
    )


def _choose(rooms: list[_Room], request: StepRequest, overcommit: bool) -> list[_Room]:
    """Returns the nodes to use, in the job's order, or none if the step does not fit."""
    required, excluded = set(request.required_nodes), set(request.excluded_nodes)
    capacity = {room.part.node: room.capacity(request, overcommit) for room in rooms}
    usable = [room for room in rooms if capacity[room.part.node] and room.part.node not in excluded]
    most = min(request.most_nodes or _NO_LIMIT, request.processes)
    fewest = max(min(request.fewest_nodes, most), len(required), 1)
    # The first nodes are tried first. If the step's nodes are limited, the roomiest may yet do.
    for by_room in (False, True):
        if by_room:
            usable.sort(
                key=lambda room: (-len(room.gpus) * request.gpus, -capacity[room.part.node])
            )
        names, processes, gpus = set[str](), 0, 0
        for room in sorted(usable, key=lambda room: room.part.node not in required)[:most]:
            names.add(room.part.node)
            processes, gpus = processes + capacity[room.part.node], gpus + len(room.gpus)
            enough = len(names) >= fewest and processes >= request.processes
            if enough and gpus >= request.gpus and required <= names:
                return [room for room in rooms if room.part.node in names]
    return []


def _deal(total: int, capacities: list[int], evenly: bool) -> list[int]:
    """Gives each node one, and the rest either in turn or to the first nodes that have room."""
    counts = [0] * len(capacities)
    most = 1
    while total:
        for index, capacity in enumerate(capacities):
            given = min(most, total, capacity - counts[index])
            counts[index] += given
            total -= given
        most = 1 if evenly else total
    return counts


def _share(room: _Room, request: StepRequest, processes: int, gpus: int) -> StepShare:
    each = room.slots_each(request)
    slots = room.slots[: processes * each]
    gpus = max(gpus, request.gpus_per_node, request.gpus_each * processes)
    per_line = room.slots_each(StepRequest(slots_each=0))
    return StepShare(
        node=room.part.node,
        processes=processes,
        slots_each=each,
        slots=Ranges.of((slot, slot) for slot in slots),
        gpus=tuple(room.gpus[:gpus]),
        memory=request.memory_per_node or request.memory_per_slot * each * processes,
        first_line=room.first_line,
        slots_per_line=per_line,
        gpus_of_part=room.part.gpus,
        is_whole_part=len(slots) == len(room.part.slots),
    )
