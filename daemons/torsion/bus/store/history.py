"""Reads what the server does not keep in memory: scripts, environments, traces and old jobs."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.msgpack import Decoder

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection
from torsion.bus.store.history_index import HistoryIndex
from torsion.model.job.job import Job
from torsion.model.job.run import Run
from torsion.model.job.spec import Environment
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.replies import TraceLine
from torsion.protocol.client.task_views import JobView
from torsion.protocol.store.purged_job import PurgedJob

_job = Decoder(Job).decode
_purged = Decoder(PurgedJob).decode
_run = Decoder(Run).decode
_trace_line = Decoder(TraceLine).decode
_view = Decoder(JobView).decode
decode_definition = Decoder(TaskDefinition).decode
decode_environment = Decoder(Environment).decode


def found_blobs(digests: Collection[str], reply: Sequence[bytes | None]) -> dict[str, bytes]:
    return {digest: data for digest, data in zip(digests, reply, strict=True) if data is not None}


class HistoryStore:
    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self.index = HistoryIndex(connection)

    async def blobs(self, digests: Collection[str]) -> dict[str, bytes]:
        if not digests:
            return {}
        return found_blobs(
            digests, await self._connection.call("HMGET", redis_keys.BLOBS, *digests)
        )

    async def environments(self, digests: Collection[str]) -> dict[str, Environment]:
        return {key: decode_environment(data) for key, data in (await self.blobs(digests)).items()}

    async def definitions(self, digests: Collection[str]) -> dict[str, TaskDefinition]:
        return {key: decode_definition(data) for key, data in (await self.blobs(digests)).items()}

    async def jobs(self, numbers: Collection[int]) -> dict[int, Job]:
        return {job.number: job for job in map(_job, await self._rows(numbers))}

    async def _rows(self, numbers: Collection[int]) -> Iterable[bytes]:
        if not numbers:
            return ()
        return filter(None, await self._connection.call("HMGET", redis_keys.HISTORY, *numbers))

    async def jobs_from(self, number: int, most: int) -> dict[int, Job]:
        span = number, "+inf", "BYSCORE", "LIMIT", 0, most
        numbers = await self._connection.call("ZRANGE", redis_keys.HISTORY_BY_NUMBER, *span)
        return await self.jobs([int(each) for each in numbers])

    async def views_below(self, number: int, most: int) -> list[JobView]:
        """Returns summaries of the jobs in the history below this number, newest first."""
        span = f"({number}", "-inf", "BYSCORE", "REV", "LIMIT", 0, most
        numbers = await self._connection.call("ZRANGE", redis_keys.HISTORY_BY_NUMBER, *span)
        found = (
            await self._connection.call("HMGET", redis_keys.HISTORY_VIEWS, *numbers)
            if numbers
            else ()
        )
        return list(map(_view, filter(None, found)))

    async def used_bytes(self) -> int:
        return int(await self._connection.call("GET", redis_keys.HISTORY_BYTES) or 0)

    async def overdue(self, ended_before: float, budget_bytes: int, most: int) -> list[PurgedJob]:
        """Returns the oldest jobs that are past the history's age limit or its byte budget."""
        oldest, used = await self._connection.send(
            [
                ("ZRANGE", redis_keys.HISTORY_BY_END, 0, most - 1, "WITHSCORES"),
                ("GET", redis_keys.HISTORY_BYTES),
            ]
        )
        if not oldest:
            return []
        costs = await self._connection.call("HMGET", redis_keys.HISTORY_COSTS, *oldest[::2])
        excess, numbers = int(used) - budget_bytes, []
        for number, ended_at, cost in zip(oldest[::2], oldest[1::2], costs, strict=True):
            if excess <= 0 and float(ended_at) >= ended_before:
                break
            numbers.append(int(number))
            excess -= int(cost)
        return list(map(_purged, await self._rows(numbers)))

    async def member_runs(self, members: Sequence[tuple[int, int, int]]) -> list[Run | None]:
        """Returns the last run of each (job, task, member), or None if it has had none."""
        asked = [
            ("HGET", redis_keys.members(job), f"{task}.{member}") for job, task, member in members
        ]
        return [_run(data) if data else None for data in await self._connection.send(asked)]

    async def some_member_runs(self, job: int, cursor: int, about: int) -> tuple[int, list[Run]]:
        """Returns the next cursor, which is 0 at the end, and some of the job's stored runs."""
        key = redis_keys.members(job)
        following, rows = await self._connection.call("HSCAN", key, cursor, "COUNT", about)
        return int(following), list(map(_run, rows[1::2]))

    async def outputs(self, job: int, members: Sequence[int]) -> list[bytes]:
        found = (
            await self._connection.call("HMGET", redis_keys.output(job), *members)
            if members
            else ()
        )
        return [data or b"" for data in found]

    async def trace(self, job: int) -> list[TraceLine]:
        return list(
            map(_trace_line, await self._connection.call("LRANGE", redis_keys.trace(job), 0, -1))
        )
