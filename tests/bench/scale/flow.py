"""Short jobs, from submit to finish, as fast as the head takes them."""

import asyncio

from tests.bench.scale import jobs
from tests.bench.scale.fleet import running_fleet
from tests.bench.scale.head import MEASURED, running_head

# So that what a job costs later, when it is archived and when it is purged, is in the figure.
_FORGETFUL = "set server keep_completed=2,history_megabytes=8"
_SPREAD = "set server node_pack=False"  # or forty nodes would take all the jobs
_JOB_SECONDS = 1.0
_IN_FLIGHT = 4000
_SUBMITTERS = 200
_WARM_SECONDS, _MEASURED_SECONDS = 8, 20


async def _stream(head, fleet):
    """Jobs a second, and each daemon's CPU seconds for a job."""
    room, source, finished = asyncio.Semaphore(_IN_FLIGHT), jobs.submissions(jobs.SHORT), 0

    async def submit():
        while await room.acquire():
            await fleet.ask(*next(source))

    def on_forget():
        nonlocal finished
        finished += 1
        room.release()

    later = asyncio.get_running_loop().call_later
    fleet.on_start = lambda node, start: later(_JOB_SECONDS, fleet.end, node, start.launch.run.id)
    fleet.on_forget = on_forget
    async with asyncio.TaskGroup() as group:
        submitters = [group.create_task(submit()) for _ in range(_SUBMITTERS)]
        await asyncio.sleep(_WARM_SECONDS)
        finished = 0
        used, seconds = await head.cpu_during(asyncio.sleep(_MEASURED_SECONDS))
        for each in submitters:
            each.cancel()
    return finished / seconds, {name: cpu / finished for name, cpu in used.items()}


def measure(node_count, sync_milliseconds=0):
    """Returns the head's CPU seconds for a job."""

    async def run(head):
        async with running_fleet(head, node_count, f"{_FORGETFUL}\n{_SPREAD}") as fleet:
            return await _stream(head, fleet)

    with running_head() as head:
        if sync_milliseconds:
            head.slow_the_disk(sync_milliseconds)
            head.cluster.run("qstat")
        rate, costs = asyncio.run(run(head))
    disk = f", each sync {sync_milliseconds} ms longer" if sync_milliseconds else ""
    each = ", ".join(f"{name} {cpu * 1000:.2f}" for name, cpu in costs.items())
    print(f"{node_count} nodes{disk}: {rate:.0f} jobs/s, submit to finish; CPU ms a job: {each}")
    return sum(costs[name] for name in MEASURED)


def main():
    measure(5000)
    print("(target: 2,000 jobs/s)")
