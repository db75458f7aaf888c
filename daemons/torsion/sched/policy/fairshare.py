"""Recent use by users, groups and accounts, and the points of priority that it earns or costs."""

from torsion.model.cluster.account_names import share_key
from torsion.model.cluster.scheduler_settings import FAIRSHARE_KINDS
from torsion.model.cluster.settings import ServerSettings
from torsion.model.cluster.sharing import FairShareUsage
from torsion.model.job.job import Job

# A running slot counts for this much more than it has used. So a start lowers its owner's
# priority at once, and slots that come free together are dealt out in turn.
_LOOK_AHEAD_SECONDS = 3600.0
_ROUNDING_PERCENT = 0.01


class FairShareKey:
    """What one user, group or account has used."""

    __slots__ = (
        "finished", "over", "points", "running", "share", "slot_starts", "target", "waiting",
    )  # fmt: skip

    def __init__(self, kind: str, name: str) -> None:
        self.finished = FairShareUsage(kind, name)
        self.running = 0  # slots
        self.slot_starts = 0.0  # the sum of their start times
        self.waiting = 0  # groups of jobs
        # As of the last `FairShare.assess`; the first two are percentages.
        self.share = 0.0
        self.target = 0.0
        self.points = 0.0
        self.over = False


Tabs = tuple[FairShareKey, FairShareKey, FairShareKey]


class FairShare:
    def __init__(self) -> None:
        self._tabs: dict[tuple[str, str], FairShareKey] = {}
        self._waiting: dict[str, set[FairShareKey]] = {kind: set() for kind in FAIRSHARE_KINDS}
        self._everyone = FairShareKey("", "")
        self._half_life = 0.0
        self._look_ahead = _LOOK_AHEAD_SECONDS
        self._weights: dict[str, int] = {}
        self._targets: dict[str, dict[str, int]] = {}
        self._total = self._scale = 1.0

    def configure(self, settings: ServerSettings) -> None:
        self._half_life = settings.seconds("fairshare_half_life")
        self._look_ahead = min(_LOOK_AHEAD_SECONDS, self._half_life or _LOOK_AHEAD_SECONDS)
        for kind in FAIRSHARE_KINDS:
            targets = settings.each(f"fairshare_{kind}_target")
            self._targets[kind] = {name: int(percent) for name, percent in targets.items()}
            # Users are equals unless told otherwise. Groups and accounts come in all sizes.
            counts = kind == "user" or targets
            self._weights[kind] = (settings.number(f"fairshare_{kind}_weight") or 0) * bool(counts)
        self._everyone.finished = FairShareUsage("", "")
        for (kind, _), tab in self._tabs.items():
            tab.points, tab.over = 0.0, False
            if kind == "user":
                self._add_to_total(tab.finished, +1)

    def counts(self, tab: FairShareKey) -> bool:
        return bool(self._weights[tab.finished.kind] and tab.finished.name)

    def tabs(self, job: Job) -> Tabs:
        tab = self._tab
        return (
            tab("user", job.owner.user),
            tab("group", job.group),
            tab("account", job.spec.account),
        )

    def record(self, consumption: FairShareUsage) -> None:
        tab = self._tab(consumption.kind, consumption.name)
        if consumption.kind == "user":
            self._add_to_total(tab.finished, -1)
            self._add_to_total(consumption, +1)
        tab.finished = consumption

    def count_waiting(self, tabs: Tabs, change: int) -> None:
        for tab in tabs:
            tab.waiting += change
            if tab.waiting and tab.finished.name:
                self._waiting[tab.finished.kind].add(tab)
            else:
                self._waiting[tab.finished.kind].discard(tab)

    def count_running(self, tabs: Tabs, slots: int, since: float) -> None:
        """`slots` is negative when they are given back."""
        for tab in (*tabs, self._everyone):
            tab.running += slots
            tab.slot_starts = tab.slot_starts + slots * since if tab.running else 0.0

    def assess(self, now: float, capacity: int) -> None:
        """Brings the points of everyone who waits up to date."""
        self._total = max(self._used(self._everyone, now), 1.0)
        # While little has been used, a large share of it is worth few points.
        self._scale = min(1.0, self._total / (capacity * self._look_ahead or 1))
        for kind, waiting in self._waiting.items():
            if not self._weights[kind]:
                continue
            targets = self._targets[kind]
            others = len(waiting) - sum(share_key(tab.finished.name) in targets for tab in waiting)
            rest = max(0, 100 - sum(targets.values())) / max(1, others)
            for tab in waiting:
                tab.target = targets.get(share_key(tab.finished.name), rest)
                tab.share = self._score(tab, now)
                tab.over = tab.share > tab.target + _ROUNDING_PERCENT

    def reassess(self, tabs: Tabs, now: float) -> None:
        """After a start within a pass."""
        for tab in filter(self.counts, tabs):
            self._score(tab, now)

    def _score(self, tab: FairShareKey, now: float) -> float:
        share = 100 * self._used(tab, now) / self._total
        tab.points = self._weights[tab.finished.kind] * (tab.target - share) * self._scale
        return share

    def _used(self, tab: FairShareKey, now: float) -> float:
        running = tab.running * (now + self._look_ahead) - tab.slot_starts
        return tab.finished.decayed(now, self._half_life) + running

    def _tab(self, kind: str, name: str) -> FairShareKey:
        if (kind, name) not in self._tabs:
            self._tabs[kind, name] = FairShareKey(kind, name)
        return self._tabs[kind, name]

    def _add_to_total(self, more: FairShareUsage, sign: int) -> None:
        total = self._everyone.finished
        at = max(total.at, more.at)
        amount = total.decayed(at, self._half_life) + sign * more.decayed(at, self._half_life)
        self._everyone.finished = FairShareUsage("", "", amount, at)
