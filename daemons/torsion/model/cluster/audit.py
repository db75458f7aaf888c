"""The stored record of who last changed each setting of the server, a queue or a node."""

from torsion.model.record import Record

EXISTENCE = ""  # in place of an attribute's name: the object was created or deleted


class Edited(Record, frozen=True):
    by: str  # user@host
    at: float
    what: str  # `Priority = 1 (was 40)`, `created` or `deleted`
    declared: bool = False  # by applying the inventory, and not with qmgr or a related command


class Edits(Record, frozen=True):
    """An attribute without an entry is as it was when the object was created."""

    target: str  # server, queue or node
    name: str  # empty for the server
    last: dict[str, Edited] = {}  # by attribute, such as `resources_max.walltime`

    @property
    def key(self) -> str:
        return f"{self.target} {self.name}"
