"""Numbers the node's GPUs. The server hands out numbers, so one in use must keep its meaning."""

from collections.abc import Sequence

from msgspec.structs import replace

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.gpus.cards import LocalGpu


def with_fault(each: LocalGpu, fault: Reason | None) -> LocalGpu:
    return replace(each, gpu=replace(each.gpu, fault=fault))


def unusable(each: LocalGpu, error: str) -> LocalGpu:
    return with_fault(each, because(ReasonKind.GPU_UNUSABLE, address=each.gpu.address, error=error))


def updated(known: Sequence[LocalGpu], found: Sequence[LocalGpu], in_use: bool) -> list[LocalGpu]:
    """Returns the GPUs by number. One that has failed or vanished keeps its place, with the cause.

    Slices that were cut anew replace the old ones only once no job holds a number.
    """
    faults = {each.gpu.address: each.gpu.fault for each in found if each.gpu.fault}
    addresses = {each.gpu.address for each in known}
    # A card that has failed cannot be asked about itself, so what was known of it is kept.
    new = [each for each in found if not (each.gpu.fault and each.gpu.address in addresses)]
    working = {each.gpu.address for each in new}
    roster = []
    for old in known:
        address = old.gpu.address
        if same := next((each for each in new if _is_same(old, each)), None):
            roster.append(same)
            new.remove(same)
        elif in_use or address not in working:
            vanished = because(ReasonKind.GPU_VANISHED, address=address)
            roster.append(with_fault(old, faults.get(address) or vanished))
    roster += new
    return roster if in_use else sorted(roster, key=lambda each: each.gpu.address)


def _is_whole(each: LocalGpu) -> bool:
    return not each.gpu.uuid.startswith("MIG-")


def _is_same(old: LocalGpu, new: LocalGpu) -> bool:
    """A card's UUID may be unknown for a time, so its address identifies it."""
    if _is_whole(old) and _is_whole(new):
        return old.gpu.address == new.gpu.address
    return old.gpu.uuid == new.gpu.uuid
