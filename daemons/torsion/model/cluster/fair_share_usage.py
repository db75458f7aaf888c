"""The stored use of the cluster by a user, group or account, for fair share and budgets."""

from torsion.model.record import Record

BUDGET = "budget"  # the kind of row that holds what an account was charged, which never decays


class FairShareUsage(Record, frozen=True):
    """Slot-seconds of finished runs, as they counted at the time `at`."""

    kind: str  # user, group, account or BUDGET
    name: str
    slot_seconds: float = 0.0
    at: float = 0.0
    since: float = 0.0  # for BUDGET, when the sum was begun

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"

    def decayed(self, now: float, half_life: float) -> float:
        if not half_life:
            return self.slot_seconds
        return float(self.slot_seconds * 0.5 ** (max(0.0, now - self.at) / half_life))
