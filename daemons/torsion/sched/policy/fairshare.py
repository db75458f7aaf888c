"""Tracks the recent use of users, groups and accounts, and turns it into points of priority."""

from collections.abc import Collection

from torsion.model.cluster.account_names import share_key
from torsion.model.cluster.fair_share_usage import FairShareUsage
from torsion.model.cluster.scheduler_settings import FAIRSHARE_KINDS
from torsion.model.cluster.settings import ServerSettings
from torsion.sched.state.sched_job import Shape

# A running slot counts for this much more than it has used. So a start lowers its owner's
# priority at once, and slots that come free together are shared among the owners.
_LOOK_AHEAD_SECONDS = 3600.0
_ROUNDING_PERCENT = 0.01
_LEAST_RATE = 1e-7


class FairShareKey:
    """What one user, group or account has used."""

    __slots__ = (
        "capped", "finished", "members", "over", "points", "running", "share",
        "slot_starts", "target", "target_name", "waiting",
    )  # fmt: skip

    def __init__(self, kind: str, name: str) -> None:
        self.finished = FairShareUsage(kind, name)
        self.target_name = share_key(name)
        self.running = 0.0  # the cost of its runs, in slots
        self.slot_starts = 0.0  # the sum of their start times
        self.waiting = 0  # how many shapes have waiting jobs
        self.members = 0  # how many members of a user's jobs may start
        # `FairShare.assess` sets these. The share and the target are percentages.
        self.share = 0.0
        self.target = 0.0
        self.points = 0.0
        self.over = False
        self.capped = False  # It is over its share, where the site has set targets.


FairShareKeys = tuple[FairShareKey, FairShareKey, FairShareKey]


class FairShare:
    def __init__(self) -> None:
        self._keys: dict[tuple[str, str], FairShareKey] = {}
        self._waiting: dict[str, set[FairShareKey]] = {kind: set() for kind in FAIRSHARE_KINDS}
        self._everyone = FairShareKey("", "")
        self._half_life = 0.0
        self._look_ahead = _LOOK_AHEAD_SECONDS
        self._weights: dict[str, int] = {}
        self._targets: dict[str, dict[str, int]] = {}
        self._total = self._scale = 1.0
        self.reassessments = 0

    def configure(self, settings: ServerSettings) -> None:
        self._half_life = settings.seconds("fairshare_half_life")
        self._look_ahead = min(_LOOK_AHEAD_SECONDS, self._half_life or _LOOK_AHEAD_SECONDS)
        for kind in FAIRSHARE_KINDS:
            targets = settings.each(f"fairshare_{kind}_target")
            self._targets[kind] = {name: int(percent) for name, percent in targets.items()}
            # Users get equal shares by default. Groups and accounts differ in size, so they count
            # only if they have targets.
            counts = kind == "user" or targets
            self._weights[kind] = (settings.number(f"fairshare_{kind}_weight") or 0) * bool(counts)
        self._everyone.finished = FairShareUsage("", "")
        for (kind, _), key in self._keys.items():
            key.points, key.over, key.capped = 0.0, False, False
            if kind == "user":
                self._add_to_total(key.finished, +1)

    def counts(self, key: FairShareKey) -> bool:
        return bool(self._weights[key.finished.kind] and key.finished.name)

    def share_keys(self, shape: Shape) -> FairShareKeys:
        key = self._key
        return (
            key("user", shape.user),
            key("group", shape.group),
            key("account", shape.account),
        )

    def record(self, usage: FairShareUsage) -> None:
        if usage.kind not in FAIRSHARE_KINDS:
            return
        key = self._key(usage.kind, usage.name)
        if usage.kind == "user":
            self._add_to_total(key.finished, -1)
            self._add_to_total(usage, +1)
        key.finished = usage

    def count_waiting(self, share_keys: FairShareKeys, change: int) -> None:
        for key in share_keys:
            key.waiting += change
            if key.waiting and key.finished.name:
                self._waiting[key.finished.kind].add(key)
            else:
                self._waiting[key.finished.kind].discard(key)

    def count_members(self, user: str, change: int) -> None:
        self._key("user", user).members += change

    def count_running(self, share_keys: FairShareKeys, rate: float, since: float) -> None:
        """`rate` is a run's cost in slots, and is negative when the run has ended."""
        for key in (*share_keys, self._everyone):
            running = key.running + rate
            # Rates that are fractions do not quite cancel.
            key.running = running if running > _LEAST_RATE else 0.0
            key.slot_starts = key.slot_starts + rate * since if key.running else 0.0

    def assess(self, now: float, capacity: int) -> None:
        """Brings the points of everyone who waits up to date."""
        self._total = max(self._used(self._everyone, now), 1.0)
        # While little has been used, a large share of it is worth few points.
        self._scale = min(1.0, self._total / (capacity * self._look_ahead or 1))
        for kind, waiting in self._waiting.items():
            if not self._weights[kind]:
                continue
            targets = self._targets[kind]
            others = len(waiting) - sum([key.target_name in targets for key in waiting])
            rest = max(0, 100 - sum(targets.values())) / max(1, others)
            for key in waiting:
                key.target = targets.get(key.target_name, rest)
                key.share = self._score(key, now)
                key.over = key.share > key.target + _ROUNDING_PERCENT
                key.capped = key.over and bool(targets)

    def waiting(self, kind: str) -> Collection[FairShareKey]:
        """Those of this kind who have jobs waiting, if their fair share counts at all."""
        return self._waiting[kind] if self._weights[kind] else ()

    def reassess(self, share_keys: FairShareKeys, now: float) -> None:
        """Updates an owner's points after one of its jobs has started within a cycle."""
        self.reassessments += 1
        for key in filter(self.counts, share_keys):
            self._score(key, now)

    def _score(self, key: FairShareKey, now: float) -> float:
        share = 100 * self._used(key, now) / self._total
        key.points = self._weights[key.finished.kind] * (key.target - share) * self._scale
        return share

    def _used(self, key: FairShareKey, now: float) -> float:
        running = key.running * (now + self._look_ahead) - key.slot_starts
        return key.finished.decayed(now, self._half_life) + running

    def _key(self, kind: str, name: str) -> FairShareKey:
        if (kind, name) not in self._keys:
            self._keys[kind, name] = FairShareKey(kind, name)
        return self._keys[kind, name]

    def _add_to_total(self, more: FairShareUsage, sign: int) -> None:
        total = self._everyone.finished
        at = max(total.at, more.at)
        amount = total.decayed(at, self._half_life) + sign * more.decayed(at, self._half_life)
        self._everyone.finished = FairShareUsage("", "", amount, at)
