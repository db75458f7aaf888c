"""Gives out job numbers. A program linked against libtorque is told its job's id before it sends
the script, so it has a number set aside first.

Each such number is a row among the counters, whose value is the time at which it lapses.
"""

from itertools import islice

from torsion.model.errors import Code, Refused
from torsion.protocol.store.tables import Counter
from torsion.server.core.access import Requestor
from torsion.server.core.state import NEXT_JOB, ServerState

KEPT_SECONDS = 600
_PREFIX = "set aside:"
_CHECKED_AT_ONCE = 16


def set_aside(state: ServerState, requestor: Requestor) -> int:
    for row in list(islice(state.counters.values(), _CHECKED_AT_ONCE)):
        if row.key.startswith(_PREFIX) and row.value < state.now:
            state.drop(row)
    number = state.next_job_number
    state.put(Counter(_key(requestor, number), int(state.now) + KEPT_SECONDS))
    note_used(state, number)
    return number


def claim(state: ServerState, requestor: Requestor, number: int) -> int:
    """A number serves once, and only the user and the host that it was set aside for."""
    row = state.counters.get(_key(requestor, number))
    if row is None or row.value < state.now:
        detail = f"job number {number} is not set aside for you, or was {KEPT_SECONDS} s ago"
        raise Refused(Code.INVALID_REQUEST, f"{detail}; submit the job again")
    state.drop(row)
    return number


def note_used(state: ServerState, number: int) -> None:
    if number >= state.next_job_number:
        state.put(Counter(NEXT_JOB, number + 1))


def _key(requestor: Requestor, number: int) -> str:
    return f"{_PREFIX}{number}:{requestor.identity.uid}@{requestor.host}"
