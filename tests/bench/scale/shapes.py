"""What a short job costs the scheduler behind one user's backlog of equal or of different jobs."""

import asyncio
from collections import Counter

from msgspec.structs import replace

from tests.bench.scale import jobs
from tests.bench.scale.backlog import submit_all
from tests.bench.scale.fleet import running_fleet
from tests.bench.scale.head import running_head
from torsion.model.reason_kinds import ReasonKind
from torsion.protocol.client.requests import ListJobs

_NODES, _BACKLOG = 20, 20_000
# How many short jobs, and the seconds after each start and end. Only the longer pause lets the
# scheduler work out the reasons every time.
_PACES = {"in a stream": (200, 0.01), "far apart": (50, 0.12)}
_SETTLING_SECONDS = 3
# Each node has four slots and 56 GB free. Sizes come in no order.
_RUNNING = {"nodes": "1:ppn=60", "mem": "200gb", "walltime": "48:00:00"}
_WAITING = {"nodes": "1:ppn=2", "mem": "100000mb", "walltime": "86400"}
_BACKLOGS = {
    "equal jobs": lambda n: _WAITING,
    "different walltimes": lambda n: _WAITING | {"walltime": str(86400 + n * 7919 % _BACKLOG)},
    "different memory sizes": lambda n: _WAITING | {"mem": f"{100_000 + n * 7919 % _BACKLOG}mb"},
}


def _of_one_user(user, requests):
    template, _ = next(jobs.submissions(jobs.SHORT))
    for resources in requests:
        yield replace(template, spec=replace(template.spec, resources=resources)), jobs.USERS[user]


async def _reasons(fleet):
    """Counts the kinds of the waiting jobs' reasons."""
    kinds, cursor = Counter(), (0, 0)
    while cursor:
        page = await fleet.ask(ListJobs(cursor=cursor))
        kinds.update(row.reason.kind for row in page.rows if not row.job.started_at)
        cursor = page.cursor
    return kinds


async def _short_jobs(fleet, count, pause):
    started, ended = asyncio.Queue(), asyncio.Event()
    fleet.on_start = lambda node, start: started.put_nowait((node, start.launch.run.id))
    fleet.on_forget = ended.set
    for submission in _of_one_user(2, jobs.SHORT * count):
        await fleet.ask(*submission)
        run = await started.get()
        await asyncio.sleep(pause)
        ended.clear()
        fleet.end(*run)
        await ended.wait()
        await asyncio.sleep(pause)


async def _measure(head, request):
    async with running_fleet(head, _NODES) as fleet:
        await submit_all(fleet, _of_one_user(0, [_RUNNING] * _NODES), _NODES)
        await submit_all(fleet, _of_one_user(1, map(request, range(_BACKLOG))), _BACKLOG)
        while (await _reasons(fleet))[ReasonKind.UNSEEN]:
            await asyncio.sleep(1)
        await asyncio.sleep(_SETTLING_SECONDS)
        costs = {}
        for pace, (count, pause) in _PACES.items():
            used, _ = await head.cpu_during(_short_jobs(fleet, count, pause))
            costs[pace] = used["pbs_sched"] / count
        kinds = await _reasons(fleet)
        assert kinds[ReasonKind.NODES_BUSY] + kinds[ReasonKind.NODES_BUSY_UNTIL] == _BACKLOG, kinds
        return costs


def main():
    equal = None
    for name, request in _BACKLOGS.items():
        with running_head() as head:
            costs = asyncio.run(_measure(head, request))
        print(f"behind {_BACKLOG:,} {name}:")
        for pace, cost in costs.items():
            ratio = f", {cost / equal[pace]:.1f} times as much (target: 3)" if equal else ""
            print(f"  {pace}: {cost * 1000:.1f} ms of CPU a job{ratio}", flush=True)
        equal = equal or costs
