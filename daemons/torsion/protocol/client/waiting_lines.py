"""A short form of the row of a waiting job, for listings of a long queue."""

from torsion.model.reasons import Reason
from torsion.model.record import Record
from torsion.model.resources.request import Arrangement, ResourceRequest


class WaitingLine(Record, frozen=True, array_like=True):
    """A job that waits and has no members."""

    number: int
    name: str
    user: str
    queue: str
    reason_kind: str
    held: bool
    priority: int
    rank: int
    slots: int
    least_hosts: int
    most_hosts: int
    walltime: int
    limit: Reason | None = None  # the whole reason, if it is that a limit has been reached


def host_range(request: ResourceRequest) -> tuple[int, int]:
    """On how few and how many hosts the request may lie, if it gets the least that it asks for."""
    if request.arrangement is not Arrangement.FREE:
        count = request.pieces if request.arrangement is Arrangement.SCATTER else 1
        return count, count
    rules, pieces = request.hosts, request.pieces
    return (rules.least, rules.most or pieces) if rules else (1, pieces)
