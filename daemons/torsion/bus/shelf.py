"""What the server does not keep in memory: scripts, variables, traces and the history."""

from collections.abc import Collection, Sequence

from msgspec.msgpack import Decoder

from torsion.bus import names
from torsion.bus.link import Link
from torsion.model.jobs import Job
from torsion.model.recipes import Recipe
from torsion.model.replies import TraceLine
from torsion.model.runs import Run
from torsion.model.specs import Environment
from torsion.model.views import JobView

_job = Decoder(Job).decode
_run = Decoder(Run).decode
_trace_line = Decoder(TraceLine).decode
_view = Decoder(JobView).decode
decode_recipe = Decoder(Recipe).decode
decode_environment = Decoder(Environment).decode


class Shelf:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def blobs(self, digests: Collection[str]) -> dict[str, bytes]:
        if not digests:
            return {}
        found = await self._link.call("HMGET", names.BLOBS, *digests)
        return {
            digest: data for digest, data in zip(digests, found, strict=True) if data is not None
        }

    async def environments(self, digests: Collection[str]) -> dict[str, Environment]:
        return {key: decode_environment(data) for key, data in (await self.blobs(digests)).items()}

    async def recipes(self, digests: Collection[str]) -> dict[str, Recipe]:
        return {key: decode_recipe(data) for key, data in (await self.blobs(digests)).items()}

    async def jobs(self, numbers: Collection[int]) -> dict[int, Job]:
        found = await self._link.call("HMGET", names.HISTORY, *numbers) if numbers else ()
        return {job.number: job for job in map(_job, filter(None, found))}

    async def jobs_from(self, number: int, most: int) -> dict[int, Job]:
        span = number, "+inf", "BYSCORE", "LIMIT", 0, most
        numbers = await self._link.call("ZRANGE", names.HISTORY_BY_NUMBER, *span)
        return await self.jobs([int(each) for each in numbers])

    async def views_below(self, number: int, most: int) -> list[JobView]:
        """Of the history, newest first."""
        span = f"({number}", "-inf", "BYSCORE", "REV", "LIMIT", 0, most
        numbers = await self._link.call("ZRANGE", names.HISTORY_BY_NUMBER, *span)
        found = await self._link.call("HMGET", names.HISTORY_VIEWS, *numbers) if numbers else ()
        return list(map(_view, filter(None, found)))

    async def used_bytes(self) -> int:
        return int(await self._link.call("GET", names.HISTORY_BYTES) or 0)

    async def overdue(self, ended_before: float, budget_bytes: int, most: int) -> list[Job]:
        """The oldest jobs of the history that are past its age or its budget."""
        oldest, used = await self._link.send(
            [
                ("ZRANGE", names.HISTORY_BY_END, 0, most - 1, "WITHSCORES"),
                ("GET", names.HISTORY_BYTES),
            ]
        )
        if not oldest:
            return []
        costs = await self._link.call("HMGET", names.HISTORY_COSTS, *oldest[::2])
        excess, numbers = int(used) - budget_bytes, []
        for number, ended_at, cost in zip(oldest[::2], oldest[1::2], costs, strict=True):
            if excess <= 0 and float(ended_at) >= ended_before:
                break
            numbers.append(int(number))
            excess -= int(cost)
        return list((await self.jobs(numbers)).values())

    async def member_runs(self, members: Sequence[tuple[int, int, int]]) -> list[Run | None]:
        """The last run of each (job, task, member)."""
        asked = [("HGET", names.members(job), f"{task}.{member}") for job, task, member in members]
        return [_run(data) if data else None for data in await self._link.send(asked)]

    async def outputs(self, job: int, members: Sequence[int]) -> list[bytes]:
        found = await self._link.call("HMGET", names.output(job), *members) if members else ()
        return [data or b"" for data in found]

    async def trace(self, job: int) -> list[TraceLine]:
        return list(map(_trace_line, await self._link.call("LRANGE", names.trace(job), 0, -1)))
