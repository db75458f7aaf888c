"""The slots that suspended victims lend to the jobs that preempt them."""

from collections.abc import Collection, Iterable

from torsion.model.cluster.node import Node
from torsion.model.job.ids import RunId
from torsion.model.job.run import Run
from torsion.protocol.store.live_tables import ClusterWithoutJobs, NodeLoad


def in_order_of_use(
    slots: Iterable[int], node: Node, load: NodeLoad, victims: Collection[RunId]
) -> Iterable[int]:
    """A job takes the slots of its own victims first, and those of other suspended runs last."""
    if not load.lenders:
        return slots
    lent = load.lent_slots(node)
    rank = {slot: -1 if run in victims else 1 for run in lent for slot in lent[run]}
    return sorted(slots, key=lambda slot: rank.get(slot, 0))


def can_resume(cluster: ClusterWithoutJobs, run: Run) -> bool:
    """Its processes are pinned to the slots that it had, so no others will do."""
    for part in run.parts:
        node = cluster.nodes[part.node]
        needed = node.np if run.exclusive else len(part.slots)
        idle = cluster.load(node.name).lent_slots(node)[run.id]
        if len(idle) < needed or cluster.held_on(node.name):
            return False
    return True
