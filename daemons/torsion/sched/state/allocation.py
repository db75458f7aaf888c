"""What the scheduler counts as taken by one run, or by one job for which room is held."""

from collections.abc import Sequence
from typing import NamedTuple

from torsion.sched.policy.fairshare import FairShareKeys
from torsion.sched.policy.limits import Claim
from torsion.sched.policy.timeline import Amount
from torsion.sched.state.nodes import SchedNode
from torsion.sched.state.sched_job import Shape

NodeAmounts = Sequence[tuple[SchedNode, Amount]]


class SchedAllocation(NamedTuple):
    amounts: NodeAmounts
    claims: tuple[Claim, ...]
    share_keys: FairShareKeys
    rate: float  # its cost in slots, for fair share
    since: float
    until: float
    shape: Shape
