"""Fills a queue that is not started. It runs by itself, as root on any host of a cluster."""

import asyncio
import sys
from unittest.mock import Mock

from torsion.bus.channels.client import RequestChannel
from torsion.model.job.spec import Identity, JobSpec
from torsion.protocol.client.replies import Submitted
from torsion.protocol.client.requests import Submit
from torsion.runtime.settings import default_path, load_settings

QUEUE = "parked"
CREATE_QUEUE = f"create queue {QUEUE} queue_type = Execution, enabled = True, started = False"
_USERS = 200


async def fill(count):
    channel, numbers = RequestChannel(load_settings(default_path()), Mock()), iter(range(count))

    async def submit(user):
        for number in numbers:
            spec = JobSpec(f"sample-{number}", {"walltime": "1:00:00"}, workdir="/tmp")
            body = Submit(spec, b"#!/bin/sh\n./analyse $PBS_JOBNAME\n", {}, queue=QUEUE)
            result = await channel.ask(f"fill-{number}", user, body, patience=300)
            assert isinstance(result, Submitted), result

    listening = asyncio.create_task(channel.run())
    users = (Identity(f"user{n}", 3000 + n, "lab", ("lab",)) for n in range(_USERS))
    await asyncio.gather(*map(submit, users))
    listening.cancel()


if __name__ == "__main__":
    asyncio.run(fill(int(sys.argv[1])))
