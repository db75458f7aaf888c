"""A model of Redis 7: its log on disk, its replication, and the commands that change its role."""

from torsion.bus.failover.promotion import RedisReport
from torsion.bus.store.position import Position

PORT = 15001
_GOOD_REPLICA_SECONDS = 3  # min-replicas-max-lag


class Commit:
    """A commit, and through its parents a whole copy of the store."""

    __slots__ = ("acknowledged", "parent", "position")

    def __init__(self, parent, position):
        self.parent, self.position, self.acknowledged = parent, position, False

    def has(self, other):
        commit, number = self, other.position.commit
        while commit.position.commit > number:
            commit = commit.parent
        return commit is other


EMPTY = Commit(None, Position())


class Link:
    def __init__(self, primary, replica):
        self.primary, self.replica = primary, replica
        self.copying, self.open = True, True
        self.heard_at = primary.world.now


class Redis:
    """One run of the process. Every write reaches the disk before it leaves."""

    def __init__(self, head):
        self.head, self.world = head, head.world
        self.alive = True
        self.data = head.disk
        self.has_offset = (
            False  # It is lost in a restart, and Sentinel then thinks this one behind.
        )
        self.follows, self.port, self.password = "", 0, ""
        self.logins = {}
        self.link, self.replicas = None, []
        self.unlinked_at = None
        self.rewriting = None  # After a full copy, the old log stays in force until this is over.
        self.generation = 0  # This changes whenever the clients' connections are closed.
        self.server = None

    def report(self):
        unlinked = 0 if self.link or self.unlinked_at is None else self.world.now - self.unlinked_at
        return RedisReport(self.data.position, self.follows, bool(self.link), int(unlinked))

    def execute(self, command):
        match command:
            case ("CONFIG", "SET", *_, "masterauth", password):
                self.password = password
            case ("ACL", "SETUSER", login, "reset", "on", password, *_):
                self.logins[login] = password[1:]
            case ("ACL", "DELUSER", *_):
                self.logins.clear()
                self._drop_replicas()
            case ("REPLICAOF", "NO", "ONE"):
                if self.follows:
                    self._repoint("", 0)
                    self._drop_replicas()
            case ("REPLICAOF", address, port):
                if (address, port) != (self.follows, self.port):
                    self._repoint(address, port)
                    self.connect()
            case ("CLIENT", "KILL", *_):
                self.generation += 1
                self.server = None
            case ("CLIENT", "UNPAUSE"):
                pass
            case _:
                raise NotImplementedError(command)

    def takes_writes(self):
        recent = self.world.now - _GOOD_REPLICA_SECONDS
        for link in self.replicas:
            if link.heard_at > recent and not link.copying:
                return not self.follows
        return False

    def write(self, position):
        self._store(Commit(self.data, position))
        return self.data

    def each_second(self):
        if not (link := self.link):
            self.connect()
        elif link.open and link.primary.alive and self.head.reaches(link.primary.head):
            if not link.copying:
                self._receive(link, link.primary.data)
        elif self.head.reaches(link.primary.head) or self.world.now - link.heard_at > 60:
            self.unlink()

    def connect(self):
        if self.port != PORT or self.link:
            return
        primary = self.head.redis_at(self.follows)
        if not primary or (primary.follows and not primary.link):
            return
        if self.head.cluster.standing_login or self.password in primary.logins.values():
            self.link = link = Link(primary, self)
            primary.replicas.append(link)
            partial = self.has_offset and primary.data.has(self.data)
            seconds = 0.002 if partial else self.world.rng.choice((0.01, 0.3, 3))
            self.head.after(seconds, self._load, link, primary.data, partial)

    def unlink(self):
        if link := self.link:
            self.link, self.unlinked_at, link.open = None, self.world.now, False
            if link in link.primary.replicas and self.head.reaches(link.primary.head):
                link.primary.replicas.remove(link)

    def _repoint(self, address, port):
        self.unlink()
        self.follows, self.port = address, port
        self.server = None  # A replica refuses its next write, and it then begins a new epoch.

    def _drop_replicas(self):
        replicas, self.replicas = self.replicas, []
        for link in replicas:
            link.open = False
            if link.replica.link is link and self.head.reaches(link.replica.head):
                link.replica.unlink()

    def _load(self, link, data, partial):
        if link is not self.link or not self.alive:
            return
        if not (link.open and link.primary.alive and self.head.reaches(link.primary.head)):
            self.unlink()
            return
        link.copying, self.has_offset, link.primary.has_offset = False, True, True
        if not partial:
            self.head.cluster.checker.on_overwrite(self.data, data)
            self.data, self.rewriting = data, link
            self._drop_replicas()
            self.head.after(self.world.rng.choice((0.01, 0.3, 2)), self._finish_rewrite, link)
        self._receive(link, link.primary.data)

    def _finish_rewrite(self, link):
        if self.alive and self.rewriting is link:
            self.rewriting, self.head.disk = None, self.data

    def _store(self, data):
        self.data = data
        if not self.rewriting:
            self.head.disk = data
        for link in self.replicas:
            if link.open and not link.copying:
                late = self.world.rng.random() < 0.05
                link.replica.head.after(0.4 if late else 0.001, link.replica._receive, link, data)

    def _receive(self, link, data):
        primary = link.primary
        if link is not self.link or not (self.alive and self.head.reaches(primary.head)):
            return
        if data.position.commit > self.data.position.commit:
            self._store(data)
        link.heard_at = self.world.now
        on_both_disks = not (self.rewriting or primary.rewriting)
        if primary.server and (on_both_disks or self.head.cluster.trusts_new_logs):
            primary.head.after(0.001, primary.server.on_replicated, self.data)
