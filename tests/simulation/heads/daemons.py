"""What acts on a head's Redis: pbs_server, Sentinel and the replication manager."""

from types import FunctionType, SimpleNamespace

from tests.simulation.heads.redis import PORT
from torsion.bus.connection import RedisUnavailable
from torsion.bus.failover import promotion, roles
from torsion.bus.failover.promotion import Action

_DOWN_AFTER_SECONDS = 2
_CONVERT_SECONDS = 8
_WAIT_SECONDS = 3


class Server:
    """One epoch. It may run on any head, and ends with its connection to this Redis."""

    def __init__(self, redis):
        self._redis, self._cluster = redis, redis.head.cluster
        clock = int(redis.world.now) + redis.head.clock_offset  # coarse, so that epochs collide
        position = redis.data.position.in_new_epoch(clock, redis.world.rng.getrandbits(60))
        self._confirmed, self._serving = position.confirmed, False
        self._waiting = [redis.write(position)]
        self._progress_at = redis.world.now

    def tick(self):
        redis = self._redis
        if redis.world.now - self._progress_at > _WAIT_SECONDS or not redis.takes_writes():
            redis.server = None
        elif self._serving and len(self._waiting) < 3:
            old = redis.data.position
            restored = old.epoch if self._cluster.checker.must_restore(old) else old.restored
            new = old._replace(commit=old.commit + 1, confirmed=self._confirmed, restored=restored)
            self._waiting.append(redis.write(new))

    def on_replicated(self, data):
        waiting = self._waiting
        while waiting and self._redis.server is self and data.has(waiting[0]):
            commit = waiting.pop(0)
            self._confirmed, self._progress_at = commit.position.commit, self._redis.world.now
            self._cluster.checker.on_acknowledged(commit, self._serving)
            self._serving = True


class Sentinel:
    """It promotes the replica with the highest offset or, as a fault, any that it can reach."""

    def __init__(self, head):
        self._head, self._world = head, head.world
        self._heard_at = self._world.now
        self._strays = {}

    def tick(self):
        head, now = self._head, self._world.now
        peers = [each for each in head.others if each.sentinel and head.reaches(each)]
        for peer in peers:
            if peer.view[0] > head.view[0]:
                head.view, self._heard_at = peer.view, now
        primary = head.redis_at(head.view[1])
        if primary and not primary.follows:
            self._heard_at = now
            self._convert_strays(primary)
        silent = now - self._heard_at > _DOWN_AFTER_SECONDS * (2 if primary else 1)
        agreed = silent and any(peer.sentinel.misses(head.view) for peer in peers)
        if agreed or self._world.fault_occurs("needless failover", 0.002):
            self._fail_over()
        if self._world.fault_occurs("Sentinel's command from long ago", 0.01):
            target, other = self._world.rng.sample(list(head.cluster.heads), 2)
            if redis := head.redis_at(target):
                self._send(
                    redis, "REPLICAOF", *self._world.rng.choice([(other, PORT), ("NO", "ONE")])
                )

    def misses(self, view):
        return self._head.view == view and self._world.now - self._heard_at > _DOWN_AFTER_SECONDS

    def _convert_strays(self, primary):
        for head in primary.head.others:
            redis = self._head.redis_at(head.name)
            if not redis or redis.follows == primary.head.name:
                self._strays.pop(head, None)
            elif (
                self._world.now - self._strays.setdefault(head, self._world.now) > _CONVERT_SECONDS
            ):
                del self._strays[head]
                self._send(redis, "REPLICAOF", primary.head.name, PORT)

    def _fail_over(self):
        head = self._head
        down_seconds = self._world.now - self._heard_at
        candidates = [
            redis
            for name in head.cluster.heads
            if name != head.view[1] and (redis := head.redis_at(name))
            if not redis.follows or redis.report().unlinked_seconds <= down_seconds + 20
        ]
        if not candidates:
            return
        self._world.rng.shuffle(candidates)
        if not self._world.fault_occurs("promotion by an old offset", 0.15):
            candidates.sort(key=lambda each: -each.has_offset * each.data.position.commit)
        head.view, self._heard_at = (head.view[0] + 1, candidates[0].head.name), self._world.now
        self._send(candidates[0], "REPLICAOF", "NO", "ONE")
        for other in candidates[1:]:
            head.after(1, self._send, other, "REPLICAOF", head.view[1], PORT)

    def _send(self, redis, *command):
        def arrive():
            if redis.alive and self._head.reaches(redis.head):
                redis.execute(command)

        late = self._world.fault_occurs("Sentinel's command late", 0.05)
        redis.head.after(self._world.rng.uniform(0, 5) if late else 0.01, arrive)


class _Connection:
    def __init__(self, head, redis):
        self._head, self._redis, self._generation = head, redis, redis.generation

    def run(self, commands):
        redis = self._redis
        if not (redis.alive and self._head.reaches(redis.head)):
            raise RedisUnavailable
        if redis.generation != self._generation:
            raise RedisUnavailable
        report = redis.report()
        for command in commands:
            redis.execute(command)
        self._generation = redis.generation
        return report


class _Delay:
    """Anything may happen between two of the manager's round trips."""

    def __await__(self):
        yield


async def _round_trip(connection, *commands):
    await _Delay()
    return connection.run(commands)


async def _round_trip_at(connection, position, *commands):
    await _Delay()
    return connection.run(()).position == position and connection.run(commands)


async def _read_reports(connections):
    reports = {}
    for address, connection in connections.items():
        try:
            reports[address] = await _round_trip(connection)
        except RedisUnavailable:
            continue
    return reports


def _on_the_model(function):
    """Returns the product's function, with its round trips going to the model of Redis."""
    names = {"transaction": _round_trip, "read_report": _round_trip, "read_reports": _read_reports}
    names["transaction_at"] = _round_trip_at
    return FunctionType(function.__code__, vars(roles) | names, argdefs=function.__defaults__)


class Manager:
    def __init__(self, head):
        self._head, self._world = head, head.world
        self._settings = SimpleNamespace(addresses=tuple(head.cluster.heads), port=PORT)
        self._busy = False
        self._agreed_at = self._world.now

    def tick(self):
        head = self._head
        if self._busy or not head.redis:
            return
        reports = head.reports()
        sentinels = [each for each in head.cluster.heads.values() if each.sentinel]
        sentinels = [each for each in sentinels if head.reaches(each)]
        named = promotion.named_primary([each.view for each in sentinels], reports)
        action, primary = promotion.decide(head.name, reports, named)
        if action is not Action.NONE:
            self.act(action, primary, reports)
        elif len(reports) > 1 and self._world.fault_occurs("manager acts on old reports", 0.01):
            others = [name for name in reports if name != head.name]
            self.act(Action.FOLLOW, self._world.rng.choice(others), reports)
        if primary != head.name or all(each.view[1] == primary for each in sentinels):
            self._agreed_at = self._world.now
        elif self._world.now - self._agreed_at > 1.5 and len(sentinels) > 1:
            epoch = max(each.view[0] for each in sentinels)
            for each in sentinels:
                each.view = epoch + 1, primary

    def act(self, action, primary, reports):
        head = self._head
        connections = {name: _Connection(head, head.redis_at(name)) for name in reports}
        if action is Action.PROMOTE:
            work = _on_the_model(roles.promote)(connections[head.name])
        else:
            work = _on_the_model(roles.follow)(self._settings, connections, head.name, primary)
        self._busy = True
        self._advance(work)

    def _advance(self, work):
        if self._head.manager is not self:
            return
        try:
            work.send(None)
        except (StopIteration, RedisUnavailable):
            self._busy = False
            return
        slow = self._world.fault_occurs("manager stalls", 0.05)
        self._head.after(self._world.rng.uniform(0, 8) if slow else 0.005, self._advance, work)
