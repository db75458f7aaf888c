"""Contains bugs in the server's background work: timers, dependencies and loading.

Such work is due again after a restart, so a crash would repeat for ever. Work that fails is undone,
reported once, and tried again at growing intervals, while all other work goes on.
"""

import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from torsion.server.core.jobs import job_records
from torsion.server.core.soft_state import SetAside
from torsion.server.core.state import FAULT, ServerState

Subject = int | str  # a job's number, a node's name, or "" for the whole activity
Action = Callable[[], object]

_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60


def attempt(
    state: ServerState, activity: str, subject: Subject, action: Action, retry: Action | None = None
) -> None:
    """Does all of `action` or none. Since it may run later, it must check that it is still due."""
    if not is_set_aside(state, activity, subject):
        try:
            with state.atomic():
                action()
        except Exception:
            _set_aside(state, activity, subject, partial(_atomically, state, retry or action))


def attempt_batch(state: ServerState, activity: str, action: Action) -> bool:
    """Runs a loop that calls `attempt` for each item. Finished items stand if it fails later.

    Returns whether `action` says that more is due.
    """
    if not is_set_aside(state, activity, ""):
        try:
            return bool(action())
        except Exception:
            _set_aside(state, activity, "", action)
    return False


def is_set_aside(state: ServerState, activity: str, subject: Subject) -> bool:
    return subject in state.soft_state.set_aside.get(activity, ())


def retry_due(state: ServerState) -> None:
    for activity, subjects in list(state.soft_state.set_aside.items()):
        for subject, work in list(subjects.items()):
            if work.due_steady > state.seconds_since_load:
                continue
            try:
                work.retry()
            except Exception:
                pause = min(2 * work.pause, _LONGEST_PAUSE_SECONDS)
                subjects[subject] = SetAside(work.retry, pause, state.seconds_since_load + pause)
            else:
                del subjects[subject]
                state.log("Svr", str(subject or "PBS_Server"), f"{activity} works again")


def report(state: ServerState, about: str, event: str, first: bool = True) -> None:
    """Logs the current exception. One bug may hit many jobs, so only the first is mailed."""
    state.log(FAULT, about, f"{event}: {traceback.format_exc(limit=None if first else -1)}")
    if first:
        text = f"has a fault in pbs_server: for {about}, {event}; the server's log has the details"
        job_records.mail_operator(state, state.site.host, text)


def _atomically(state: ServerState, action: Action) -> None:
    with state.atomic():
        action()


def _set_aside(state: ServerState, activity: str, subject: Subject, retry: Action) -> None:
    others = state.soft_state.set_aside.setdefault(activity, {})
    event = f"an internal error came up while {activity}; the server goes on, and keeps trying"
    about = f"job {subject}" if isinstance(subject, int) else subject or "the server"
    report(state, about, event, first=not others)
    others[subject] = SetAside(
        retry, _FIRST_PAUSE_SECONDS, state.seconds_since_load + _FIRST_PAUSE_SECONDS
    )
    if isinstance(subject, int) and subject in state.jobs:
        with suppress(Exception):  # the job's own record may be what is wrong
            job_records.trace(state, state.jobs[subject], event)
