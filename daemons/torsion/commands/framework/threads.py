"""The threads in which commands parse long input, which would block trqauthd for seconds."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache


@lru_cache(maxsize=64)
def thread_of(uid: int) -> ThreadPoolExecutor:
    """Returns a user's own thread, so that one user's long input delays nobody else's."""
    return ThreadPoolExecutor(1, f"reading-{uid}")
