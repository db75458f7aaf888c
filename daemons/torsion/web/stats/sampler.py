"""Samples the cluster's load at intervals, and adds it to the chart's history."""

import asyncio
import itertools

from torsion.runtime.logs import Log
from torsion.web.stats.load_history import LoadHistory

SAMPLE_SECONDS = 10
_SAMPLES_PER_SAVE = 30


async def record_load(history: LoadHistory, socket: str, log: Log) -> None:
    """Runs until it is cancelled, and then saves the history."""
    last_error = ""
    try:
        for count in itertools.count(1):
            await asyncio.sleep(SAMPLE_SECONDS)
            error = await asyncio.to_thread(_add_sample, history, socket)
            if error and error != last_error:
                log.error(f"the chart of load has a gap: {error}")
            last_error = error
            if count % _SAMPLES_PER_SAVE == 0:
                history.save()
    finally:
        history.save()


def _add_sample(history: LoadHistory, socket: str) -> str:
    """Returns what went wrong, if anything."""
    # These are slow to import, and the daemon can start without them.
    from torsion.model.errors import Failure, Refused
    from torsion.web.stats.cluster_counts import sample_load

    try:
        history.add(*sample_load(socket))
    except (Failure, Refused) as error:
        return str(error)
    return ""
