"""Indexes of the history: by owner, by account, and by the jobs that each job waited for.

Each is one sorted set whose entries all have the score 0, so that Redis orders them by their
bytes. An entry is a prefix, such as an owner and a phase, and then the job's place under it.

An earlier release does not keep these indexes, but can still use the store. So they are checked
whenever a server starts, and filled anew in the background if they lack a job.
"""

import struct
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence

from msgspec.msgpack import Decoder

from torsion.bus import redis_keys
from torsion.bus.connection import Command, RedisConnection
from torsion.model.job.job import Job
from torsion.protocol.client.history import Position
from torsion.protocol.client.job_summary import job_phase
from torsion.protocol.client.task_views import Phase
from torsion.protocol.store.purged_job import PurgedJob

BY_USER = "history-by-user"
BY_ACCOUNT = "history-by-account"
BY_PARENT = "history-by-parent"
ENDED_PHASES = (Phase.FINISHED, Phase.FAILED, Phase.CANCELED)

_ENTRY_BYTES = 120  # what Redis takes for one
_PHASE_BYTES = dict(zip(ENDED_PHASES, (b"s", b"f", b"c"), strict=True))
_POSITION = struct.Struct(">dQ")  # Times are not negative, so their bytes sort as they do.
_LINK = struct.Struct(">QQ")
_FILLED_AT_ONCE = 300
_ENTRIES_PER_COMMAND = 2000
_job = Decoder(Job).decode


def bytes_for(job: Job) -> int:
    return _ENTRY_BYTES * (1 + bool(job.spec.account) + len(job.dependencies))


def entries_of(job: Job | PurgedJob, phases: Iterable[Phase]) -> Iterator[tuple[str, bytes]]:
    position = _POSITION.pack(job.ended_at, job.number)
    for phase in phases:
        yield BY_USER, _prefix(job.owner.user, phase) + position
        if job.spec.account:
            yield BY_ACCOUNT, _prefix(job.spec.account, phase) + position
    for parent in {each.job for each in job.dependencies if each.job}:
        yield BY_PARENT, _LINK.pack(parent, job.number)


def commands_to_add(jobs: Iterable[Job]) -> Iterator[Command]:
    entries = (each for job in jobs for each in entries_of(job, [job_phase(job)]))
    for key, some in _in_batches(entries):
        yield "ZADD", key, *(word for entry in some for word in (0, entry))


def commands_to_remove(jobs: Iterable[Job | PurgedJob]) -> Iterator[Command]:
    """Every phase is tried, since the upgrade of an earlier release's row can change its phase."""
    for key, some in _in_batches(each for job in jobs for each in entries_of(job, ENDED_PHASES)):
        yield "ZREM", key, *some


def _in_batches(entries: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, list[bytes]]]:
    by_key: defaultdict[str, list[bytes]] = defaultdict(list)
    for key, entry in entries:
        by_key[key].append(entry)
    for key, alike in by_key.items():
        for first in range(0, len(alike), _ENTRIES_PER_COMMAND):
            yield key, alike[first : first + _ENTRIES_PER_COMMAND]


def _prefix(name: str, phase: Phase) -> bytes:
    return name.encode() + b"\0" + _PHASE_BYTES[phase]


class HistoryIndex:
    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._complete = False
        self._filled_up_to: int | None = None  # a cursor of HSCAN, once filling has begun

    async def is_complete(self) -> bool:
        if not self._complete and self._filled_up_to is None:
            self._complete = await self._has_every_job()
        return self._complete

    async def _has_every_job(self) -> bool:
        """An earlier release may have added as many jobs as it purged, so the latest is checked."""
        jobs, entries, latest = await self._connection.send(
            [
                ("HLEN", redis_keys.HISTORY),
                ("ZCARD", BY_USER),
                ("ZRANGE", redis_keys.HISTORY_BY_END, -1, -1),
            ]
        )
        if jobs != entries or not latest:
            return bool(jobs == entries)
        job = _job(await self._connection.call("HGET", redis_keys.HISTORY, latest[0]))
        own = [entry for key, entry in entries_of(job, ENDED_PHASES) if key == BY_USER]
        return any(await self._connection.call("ZMSCORE", BY_USER, *own))

    async def fill(
        self, write: Callable[[list[Command]], Awaitable[None]], upgraded: Callable[[Job], Job]
    ) -> bool:
        """Indexes some of the jobs, if any lack their entries. Returns whether more are left.

        No commit may be under way, or it could remove a job between the read and the write.
        """
        if await self.is_complete():
            return False
        commands: list[Command] = []
        if self._filled_up_to is None:
            commands.append(("UNLINK", BY_USER, BY_ACCOUNT, BY_PARENT))
        cursor, rows = await self._connection.call(
            "HSCAN", redis_keys.HISTORY, self._filled_up_to or 0, "COUNT", _FILLED_AT_ONCE
        )
        await write([*commands, *commands_to_add(upgraded(_job(row)) for row in rows[1::2])])
        self._filled_up_to = int(cursor)
        self._complete = not self._filled_up_to
        return not self._complete

    async def positions(
        self,
        key: str,
        prefixes: Sequence[tuple[str, Phase]],
        below: Position,
        since: float,
        most: int,
    ) -> list[list[Position]]:
        """Returns the latest `most` jobs for each name and phase in BY_USER or BY_ACCOUNT."""
        high, low = _POSITION.pack(*below), _POSITION.pack(since, 0)
        asked = [
            ("ZREVRANGEBYLEX", key, b"(" + prefix + high, b"[" + prefix + low, "LIMIT", 0, most)
            for prefix in (_prefix(*each) for each in prefixes)
        ]
        return [
            [_POSITION.unpack_from(entry, -_POSITION.size) for entry in entries]
            for entries in await self._connection.send(asked)
        ]

    async def all_positions(self, below: Position, since: float, most: int) -> list[Position]:
        """Returns the latest `most` of all jobs. This works while the indexes are incomplete.

        Redis orders equal times by the digits of the numbers, so those at both ends are read whole.
        """
        key, at = redis_keys.HISTORY_BY_END, below[0]
        tied, earlier = await self._connection.send(
            [
                ("ZRANGE", key, at, at, "BYSCORE", "WITHSCORES"),
                (
                    "ZRANGE",
                    key,
                    f"({at!r}",
                    since,
                    "BYSCORE",
                    "REV",
                    "LIMIT",
                    0,
                    most,
                    "WITHSCORES",
                ),
            ]
        )
        if earlier:
            last = earlier[-1]
            tied += await self._connection.call("ZRANGE", key, last, last, "BYSCORE", "WITHSCORES")
        words = tied + earlier
        found = set(zip(map(float, words[1::2]), map(int, words[::2]), strict=True))
        return sorted((each for each in found if (since, 0) <= each < below), reverse=True)[:most]

    async def dependants(self, parents: Sequence[int]) -> set[int]:
        """Returns the jobs in the history that have a dependency on any of these."""
        asked = [
            ("ZRANGEBYLEX", BY_PARENT, b"[" + _LINK.pack(each, 0), b"(" + _LINK.pack(each + 1, 0))
            for each in parents
        ]
        replies = await self._connection.send(asked)
        return {_LINK.unpack(entry)[1] for entries in replies for entry in entries}
