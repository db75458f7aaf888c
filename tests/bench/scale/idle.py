"""What the heartbeats of many idle nodes cost the head, and how soon it misses one of them."""

import asyncio
import time

from tests.bench.scale import jobs
from tests.bench.scale.fleet import running_fleet
from tests.bench.scale.head import MEASURED, running_head
from torsion.protocol.client.requests import ListNodes
from torsion.protocol.mom import HEARTBEAT_SECONDS, SILENCE_SECONDS

_NODES = 20_000
_SILENT = "node12345"


async def _is_down(fleet, node):
    return (await fleet.ask(ListNodes((node,)))).rows[0].node.down


async def _measure(head):
    async with running_fleet(head, _NODES) as fleet:
        # Its order gives the fleet the mark of a commit, which real heartbeats carry.
        fleet.on_start = lambda node, start: fleet.end(node, start.launch.run.id)
        await fleet.ask(*next(jobs.submissions(jobs.SHORT)))
        assert not await _is_down(fleet, _SILENT)
        fleet.silence(_SILENT)
        began = time.monotonic()
        await asyncio.sleep(HEARTBEAT_SECONDS)
        used, seconds = await head.cpu_during(asyncio.sleep(3 * HEARTBEAT_SECONDS))
        shares = ", ".join(f"{name} {used[name] / seconds:.1%}" for name in MEASURED)
        print(f"{_NODES:,} idle nodes, share of a core: {shares} (target: pbs_server 10%)")
        while not await _is_down(fleet, _SILENT):
            await asyncio.sleep(0.1)
        waited = time.monotonic() - began
        print(f"a silent node is down after {waited:.1f} s (promised: {SILENCE_SECONDS:g} s)")
        down = (await asyncio.to_thread(head.cluster.run, "pbsnodes", "-l")).stdout.split()[::2]
        assert down == [_SILENT], down


def main():
    with running_head() as head:
        asyncio.run(_measure(head))
