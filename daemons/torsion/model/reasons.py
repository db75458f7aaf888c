"""Why a job waits or ended, or why a node is out of service, as data.

A reason is a kind, its figures, and any other reasons that it quotes. It stays data until it is
shown: `torsion.formats.reasons` then puts it into words, in the reader's time zone.
"""

from torsion.model.reason_kinds import ReasonKind
from torsion.model.record import Record

Figure = str | int | float
# Reasons also arrive from nodes, and one that is nested without end could not be stored or shown.
MAX_NESTING = 8


class Reason(Record, frozen=True):
    kind: str  # a ReasonKind, or one that only a later release knows
    figures: dict[str, Figure] = {}
    # Such as the `cause` of a requeue. Reasons that the first release stored have the words of
    # the quoted reason among their figures instead, under the same name.
    quoted: "dict[str, Reason]" = {}

    def __post_init__(self) -> None:
        if self.quoted and _nesting(self) > MAX_NESTING:
            raise ValueError(f"reasons are nested more than {MAX_NESTING} deep")


def because(kind: ReasonKind, /, **details: Figure | Reason) -> Reason:
    figures: dict[str, Figure] = {}
    quoted: dict[str, Reason] = {}
    for name, value in details.items():
        if isinstance(value, Reason):
            quoted[name] = value
        else:
            figures[name] = value
    return Reason(kind, figures, quoted)


def _nesting(reason: Reason) -> int:
    return 1 + max(map(_nesting, reason.quoted.values()), default=0)
