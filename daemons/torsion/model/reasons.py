"""Why a job waits or ended, or a node is out: a kind and its figures.

`torsion.formats.reasons` puts each kind into words.
"""

from torsion.model.reason_kinds import ReasonKind
from torsion.model.record import Record

Figure = str | int | float


class Reason(Record, frozen=True):
    kind: str  # a ReasonKind, or one that only a later release knows
    figures: dict[str, Figure] = {}


def because(kind: ReasonKind, /, **figures: Figure) -> Reason:
    return Reason(kind, figures)
