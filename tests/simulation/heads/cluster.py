"""Three heads for one seed. Again and again, one, two or all fail and return in any order."""

from tests.simulation.checker import require
from tests.simulation.heads.checker import Checker
from tests.simulation.heads.daemons import Manager, Sentinel, Server
from tests.simulation.heads.redis import EMPTY, Redis
from tests.simulation.world import World
from torsion.bus.failover import operations, promotion

_FAULTS = ("power cut", "freeze", "partition", "crash of Redis", "lost disk")
_PAUSES = (0, 0.002, 0.3, 1, 2.2, 2.6, 3.5, 6, 14)  # Many fall inside a failover.
_TICK_SECONDS = 0.25
_EPISODES = 30
_RECOVERY_SECONDS = 40


class Head:
    def __init__(self, cluster, name):
        self.cluster, self.world, self.name = cluster, cluster.world, name
        self.others = []
        self.disk, self.view = EMPTY, (0, "A")  # what Redis and Sentinel have on the disk
        self.redis = self.sentinel = self.manager = None
        self.powered, self.frozen = True, False
        self.cut_from = set()
        self.clock_offset = 1_000_000
        self._held, self._ticks = [], 0

    def reaches(self, other):
        return other.powered and not other.frozen and other not in self.cut_from

    def redis_at(self, name):
        head = self.cluster.heads[name]
        return head.redis if self.reaches(head) else None

    def reports(self):
        heads = self.cluster.heads.values()
        return {
            each.name: each.redis.report() for each in heads if each.redis and self.reaches(each)
        }

    def has_caught_up(self):
        link = self.redis.link
        return bool(link and link.open and not link.copying and not self.redis.rewriting)

    def after(self, delay, action, *arguments):
        self.world.after(delay, self._act, action, arguments)

    def _act(self, action, arguments):
        if self.frozen:
            self._held.append((action, arguments))
        elif self.powered:
            action(*arguments)

    def tick(self):
        self.world.after(_TICK_SECONDS * self.world.rng.uniform(0.8, 1.2), self.tick)
        if self.frozen or not self.powered:
            return
        self._ticks += 1
        if redis := self.redis:
            if self._ticks % 4 == 0:
                redis.each_second()
            if redis.server:
                redis.server.tick()
            elif redis.takes_writes():
                redis.server = Server(redis)
        if self._ticks % 2:
            self.sentinel.tick()
        if self.manager:
            self.manager.tick()

    def fail(self, fault):
        if fault == "freeze":
            self.frozen = True
        elif fault == "partition":
            self.cut(*self.others)
        else:
            self.redis.alive, self.redis.server, self.redis = False, None, None
            if fault != "crash of Redis":
                self.powered, self.sentinel, self.manager = False, None, None
            if fault == "lost disk":
                self.disk, self.view = EMPTY, (0, "A")

    def cut(self, *others):
        for other in others:
            self.cut_from.add(other)
            other.cut_from.add(self)

    def recover(self):
        self.powered, self.frozen = True, False
        for other in self.others:
            if self.cluster.failed.get(other) != "partition":
                self.cut_from.discard(other)
                other.cut_from.discard(self)
        self.redis = self.redis or Redis(self)
        self.sentinel = self.sentinel or Sentinel(self)
        if not self.cluster.standing_login:
            self.manager = self.manager or Manager(self)
        held, self._held = self._held, []
        for action, arguments in held:
            self.after(0, action, *arguments)


class Heads:
    """With `standing_login`, Redis follows whichever primary Sentinel names, and nothing checks.

    With `trusts_new_logs`, a replica counts before its new log is in force, as in a plain WAIT.
    """

    def __init__(self, seed, standing_login=False, trusts_new_logs=False, faults=_FAULTS):
        self.world = World(seed)
        self._faults = faults
        self.standing_login, self.trusts_new_logs = standing_login, trusts_new_logs
        self.checker = Checker(self)
        self.heads = {name: Head(self, name) for name in "ABC"}
        self.failed = {}
        self.orders = set()  # of faults and returns, as (faults, place of the primary, returns)
        for head in self.heads.values():
            head.others = [each for each in self.heads.values() if each is not head]
        for head in self.heads.values():
            head.recover()
            head.tick()

    def run(self):
        rng = self.world.rng
        self.await_health()
        for _ in range(_EPISODES):
            if rng.random() < 0.1:
                self._one_fault()
            # The next faults may come before the heads have caught up from these.
            while self._overlapping_faults(rng.choice((2, 3))) or rng.random() < 0.4:
                pass
            self.await_health()
        return self

    def _one_fault(self):
        self.world.calm = True
        head = self.world.rng.choice(list(self.heads.values()))
        self._fail(head)
        self.pass_time(0.5)
        self.await_service("any one head may fail with no operator")
        self._recover(head)
        self.await_health()

    def _overlapping_faults(self, count):
        world, rng = self.world, self.world.rng
        world.calm = False
        failing = rng.sample(list(self.heads.values()), count)
        primary = next((n for n, head in enumerate(failing) if head.redis.server), None)
        for head in failing:
            self._fail(head)
            self._pause()
        returns = rng.sample(range(count), count)
        self.orders.add((tuple(self.failed[head] for head in failing), primary, tuple(returns)))
        for place in returns:
            self._recover(failing[place])
            self._pause()
            if len(self.failed) == 1 and rng.random() < 0.2:
                self._check_two_heads()

    def _pause(self):
        world, rng = self.world, self.world.rng
        head = rng.choice(list(self.heads.values()))
        if world.fault_occurs("one link cut", 0.05):
            head.cut(rng.choice(head.others))
        if world.fault_occurs("clock step", 0.05):
            head.clock_offset += rng.choice((-3600, 3600))
        if world.fault_occurs("manager dies", 0.1):
            head.manager = None
        if head.redis and world.fault_occurs("server crash", 0.1):
            head.redis.server = None
        self.pass_time(rng.choice(_PAUSES) * rng.uniform(0.8, 1.2))

    def _check_two_heads(self):
        """Two heads serve, or else they name the third. Then the operator may go on without it."""
        self.world.calm = True
        first, second = (head for head in self.heads.values() if head not in self.failed)
        first.recover()
        second.recover()
        self.pass_time(15)  # for what was under way
        needed = promotion.needed_heads(first.reports(), list(self.heads))
        own, other = first.redis.data, second.redis.data
        whole = EMPTY not in (own, other)
        if not needed or (whole and (own.has(other) or other.has(own))):
            self.await_service("two heads that can prove that they have everything serve")
        else:
            if whole:  # Each has commits of its own, and neither knows of one that was confirmed.
                latest = own if own.position.confirmed > other.position.confirmed else other
                while latest.position.commit > max(
                    own.position.confirmed, other.position.confirmed
                ):
                    latest = latest.parent
                in_doubt = own.has(latest) and other.has(latest)
                rivals = (
                    own.position.forced != other.position.forced or not self.checker.is_one_chain
                )
                require(in_doubt or rivals, "two heads that can prove it serve", needed)
                self.world.faults["two whole disks wait for the third"] += 1
            if self.world.rng.random() < 0.3 and self._force([first, second]):
                self.await_service("the cluster goes on once the operator says so")
        self.world.calm = False

    def _force(self, heads):
        best = max(heads, key=lambda h: (h.redis.data.position.epoch, h.redis.data.position.commit))
        if best.redis.data is EMPTY:
            return False
        self.world.faults["operator's force"] += 1
        for command in (("REPLICAOF", "NO", "ONE"), ("CLIENT", "KILL")):
            best.redis.execute(command)
        # The operator's clock is right, and later than any head's has been.
        latest = max(each.disk.position.epoch for each in self.heads.values())
        chosen = best.redis.write(operations.forced(best.redis.data.position, latest + 1))
        self.checker.on_forced(chosen)
        return True

    def await_health(self):
        self.world.calm = True
        heads = list(self.heads.values())
        for head in heads:
            head.recover()
        began = self.world.now
        while (
            sum(head.has_caught_up() for head in heads) < 2 or self.checker.served_at <= began + 1
        ):
            self.pass_time(1)
            if self.world.now - began > _RECOVERY_SECONDS:
                reports = heads[0].reports()
                diverged = any(promotion.has_diverged(reports, name) for name in reports)
                lost = self.world.faults["lost disk"]
                require(diverged and lost, "three sound heads serve", reports)
                self.world.faults["diverged"] += 1
                self._force(heads)
                began = self.world.now

    def await_service(self, promise):
        began = self.world.now
        while self.checker.served_at <= began:
            require(self.world.now - began < _RECOVERY_SECONDS, promise, self.failed.values())
            self.pass_time(0.5)

    def _fail(self, head):
        self.failed[head] = fault = self.world.rng.choice(self._faults)
        self.world.faults[fault] += 1
        head.fail(fault)

    def _recover(self, head):
        del self.failed[head]
        head.recover()

    def pass_time(self, seconds):
        world, end = self.world, self.world.now + seconds
        world.after(seconds, int)
        while world.now < end:
            world.step()
