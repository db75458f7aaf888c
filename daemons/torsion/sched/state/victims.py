"""An index of the runs that other jobs may preempt, with what each would give up."""

from collections import Counter
from dataclasses import dataclass

from torsion.model.cluster.preemption_rules import VictimRules
from torsion.model.job.preemption import STUCK_SECONDS, PreemptMode
from torsion.model.job.run import Run
from torsion.protocol.store.live_tables import ClusterWithoutJobs
from torsion.sched.policy.limits import Pool
from torsion.sched.policy.timeline import Amount
from torsion.sched.state.allocation import SchedAllocation
from torsion.sched.state.nodes import SchedNode


@dataclass(slots=True, eq=False)
class Victim:
    run: Run
    queue: str
    amounts: dict[SchedNode, Amount]
    claims: dict[Pool, int]
    slots: int
    until: float  # when it would end by itself
    ready_at: float  # when it has had its least running time
    grace: int

    @property
    def leaving(self) -> bool:
        """Whether it is on its way out or suspended, so that taking its room costs nothing."""
        return bool(self.run.preempted or self.run.stop or self.run.obit)

    def can_go(self, now: float) -> bool:
        """A run that is stuck, or that has a part on a silent node, would not leave in time."""
        run = self.run
        if run.lent_at:
            return True
        if run.preempted and now > run.preempted.due_at + STUCK_SECONDS:
            return False
        return self.ready_at <= now and not any(node.row.down for node in self.amounts)


class Victims:
    """It stays empty on a cluster where no queue preempts another."""

    def __init__(self) -> None:
        self.preempts: dict[str, frozenset[str]] = {}  # by the queue that preempts
        self.rules: dict[str, VictimRules] = {}  # by the queue that is preempted
        self.on_node: dict[SchedNode, dict[str, Victim]] = {}
        self.by_key: dict[str, Victim] = {}
        # These are sums over the victims of each queue.
        self.slots: Counter[str] = Counter()
        self.totals: dict[str, dict[SchedNode, Amount]] = {}

    def configure(self, cluster: ClusterWithoutJobs) -> bool:
        """Returns whether the rules have changed, so that every run must be put again."""
        queues, before = cluster.queues, self.rules
        self.preempts = {
            name: victims
            for name, queue in queues.items()
            if (victims := frozenset(queue.items("preempts")).intersection(queues))
        }
        self.rules = {
            name: VictimRules.of(queues[name], cluster.queue_number(name, "kill_delay"))
            for victims in self.preempts.values()
            for name in victims
        }
        return self.rules != before

    def exist_for(self, queue: str) -> bool:
        return any(self.slots[name] for name in self.preempts.get(queue, ()))

    def put(self, key: str, run: Run | None, held: SchedAllocation | None) -> None:
        if old := self.by_key.pop(key, None):
            self._count(old, -1)
            for node in old.amounts:
                del self.on_node[node][key]
                if not self.on_node[node]:
                    del self.on_node[node]
        if run and held and (rules := self.rules.get(held.shape.queue)):
            victim = self.by_key[key] = _victim(run, held, rules)
            self._count(victim, +1)
            for node in victim.amounts:
                self.on_node.setdefault(node, {})[key] = victim

    def _count(self, victim: Victim, sign: int) -> None:
        self.slots[victim.queue] += sign * victim.slots
        totals = self.totals.setdefault(victim.queue, {})
        for node, (slots, gpus, memory) in victim.amounts.items():
            had = totals.pop(node, (0, 0, 0))
            total = had[0] + sign * slots, had[1] + sign * gpus, had[2] + sign * memory
            if any(total):
                totals[node] = total


def _victim(run: Run, held: SchedAllocation, rules: VictimRules) -> Victim:
    """A suspended run gives up only its slots. It keeps its memory, GPUs and licences."""
    ends = (run.preempted or rules).mode is not PreemptMode.SUSPEND
    amounts = {node: amount if ends else (amount[0], 0, 0) for node, amount in held.amounts}
    claims = {pool: n for pool, n in held.claims if ends and pool.limit.unit != "cost"}
    ready_at = 0.0
    if rules.min_run_seconds and not (run.preempted or run.stop or run.obit):
        ready_at = run.started_at + run.paused_seconds + rules.min_run_seconds
    slots = sum(amount[0] for amount in amounts.values())
    return Victim(run, held.shape.queue, amounts, claims, slots, held.until, ready_at, rules.grace)
