"""Who has used the cluster, and who has booked it."""

from torsion.model.record import Record


class FairShareUsage(Record, frozen=True):
    """Slot-seconds of finished runs, as they counted at the time `at`."""

    kind: str  # user, group or account
    name: str
    slot_seconds: float = 0.0
    at: float = 0.0

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"

    def decayed(self, now: float, half_life: float) -> float:
        if not half_life:
            return self.slot_seconds
        return float(self.slot_seconds * 0.5 ** (max(0.0, now - self.at) / half_life))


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
