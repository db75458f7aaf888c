"""Work and memory, counted. Unlike a time, a count is the same on every machine."""

import gc
import sys
import tracemalloc


def calls_in(action):
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(None)
    return calls


def bytes_held_by(make):
    tracemalloc.start()
    try:
        made = make()
        gc.collect()
        return made and tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
