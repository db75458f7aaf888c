"""Where a command reads long input, which can take seconds."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache


@lru_cache(maxsize=64)
def thread_of(uid: int) -> ThreadPoolExecutor:
    """One for each user, so that only the same user's other long inputs wait."""
    return ThreadPoolExecutor(1, f"reading-{uid}")
