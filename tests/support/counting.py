"""Counts work and memory. Unlike a time, a count is the same on every machine."""

import gc
import sys
import tracemalloc


def lines_run_by(action):
    """Counts Torsion's own lines, since a loop need not call anything. Loops in C are not seen."""
    lines, earlier = 0, sys.gettrace()

    def count(frame, event, argument):
        nonlocal lines
        lines += event == "line"
        return count if frame.f_globals.get("__name__", "").startswith("torsion.") else None

    sys.settrace(count)
    try:
        action()
    finally:
        sys.settrace(earlier)
    return lines


def bytes_held_by(make):
    tracemalloc.start()
    try:
        made = make()
        gc.collect()
        return made and tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
