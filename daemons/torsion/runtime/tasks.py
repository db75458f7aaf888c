"""Runs a daemon's loops side by side."""

import asyncio
from collections.abc import Awaitable


async def first_to_end(*work: Awaitable[object]) -> None:
    """Runs all the work until one piece returns or raises, and cancels the rest.

    Unlike a TaskGroup, it raises the exception itself, and it also stops on a normal return.
    """
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
