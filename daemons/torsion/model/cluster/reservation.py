"""A reservation of nodes, as `setres` makes it."""

from torsion.model.record import Record


class Reservation(Record, frozen=True):
    """Whole nodes set aside for a time. With nobody admitted, it is for maintenance."""

    name: str
    nodes: tuple[str, ...]
    start: float
    end: float | None = None
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.name
